// The server and its clients share this thread: a client turns the loop while it waits.
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/net/http/http_server.h"
#include "tests/support/loopback.h"

typedef struct {
    struct event_base *base;
    km_http_server *server;
    uint16_t port;
    km_http_connection *held; // The last request for /hold, unanswered.
    unsigned closed;
} rig;

static void on_request(void *context, km_http_connection *connection, const km_http_request *request) {
    rig *r = context;
    *km_http_state(connection) = r;
    if (km_span_is(request->path, "/hold"))
        r->held = connection;
    else
        km_http_respond(connection, 200, "text/plain", request->body.len > 0 ? request->body : request->path);
}

static void on_closed(void *context, void *state) {
    (void)state;
    ((rig *)context)->closed++;
}

static KM_RESULT start(rig *r, km_http_config config) {
    char address[32];
    r->base = r->base ? r->base : event_base_new();
    r->port = test_free_port();
    snprintf(address, sizeof address, "127.0.0.1:%u", r->port);
    config.stream.address = config.stream.address ? config.stream.address : address;
    return km_http_server_open(r->base, &config,
                               &(km_http_events){.request = on_request, .closed = on_closed, .context = r}, &r->server);
}

static void rig_free(rig *r) {
    km_http_server_free(&r->server);
    event_base_free(r->base);
}

static bool turn(const rig *r) {
    return event_base_loop(r->base, EVLOOP_NONBLOCK) >= 0;
}

static void say(const rig *r, int fd, km_span text) {
    while (text.len > 0 && turn(r)) {
        ssize_t sent = send(fd, text.data, text.len, MSG_DONTWAIT | MSG_NOSIGNAL);
        assert_true(sent > 0 || errno == EAGAIN);
        text = km_span_from(text, (size_t)KM_MAX(sent, 0));
    }
}

static int ask(const rig *r, const char *text) {
    int fd = test_connect(r->port);
    say(r, fd, km_span_of(text));
    return fd;
}

// Adds what has come. True once the server has closed.
static bool hear(const rig *r, int fd, km_buffer *heard) {
    turn(r);
    ssize_t count = recv(fd, km_buffer_reserve(heard, KM_MIB(1)), KM_MIB(1), MSG_DONTWAIT);
    heard->len += (size_t)KM_MAX(count, 0);
    return count == 0 || (count < 0 && errno != EAGAIN);
}

static void expect_then_close(const rig *r, int fd, const char *words) {
    KM_AUTO(km_buffer) heard = {0};
    WAIT_FOR(hear(r, fd, &heard));
    close(fd);
    if (!strstr(km_buffer_text(&heard), words))
        FAIL("heard: %.300s", km_buffer_text(&heard));
}

TEST(pipelined_requests_wait_for_a_late_answer) {
    KM_AUTO(rig) r = {0};
    assert_ok(start(&r, (km_http_config){0}));
    int fd = ask(&r, "GET /hold HTTP/1.1\r\n\r\nHEAD /two HTTP/1.1\r\n\r\n");
    WAIT_FOR(turn(&r) && r.held);
    say(&r, fd, km_span_of("GET /three HTTP/1.1\r\nConnection: close\r\n\r\n"));
    km_http_respond(r.held, 200, "text/plain", km_span_of("one"));
    expect_then_close(&r, fd,
                      "\r\n\r\noneHTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 4\r\n"
                      "Cache-Control: no-store\r\n\r\nHTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n"
                      "Content-Length: 6\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n/three");
}

TEST(a_reply_larger_than_the_socket_arrives_whole) {
    KM_AUTO(rig) r = {0};
    KM_AUTO(km_buffer) body = {0};
    KM_AUTO(km_buffer) heard = {0};
    for (uint32_t i = 0; body.len < KM_MIB(12); i++)
        km_buffer_append_u32(&body, i);
    assert_ok(start(&r, (km_http_config){0}));
    int fd = ask(&r, "GET /hold HTTP/1.0\r\n\r\n");
    WAIT_FOR(turn(&r) && r.held);
    km_http_respond(r.held, 200, "text/plain", km_buffer_span(&body));
    WAIT_FOR(hear(&r, fd, &heard));
    close(fd);
    assert_span_equal(km_span_from(km_buffer_span(&heard), heard.len - body.len), km_buffer_span(&body));
}

TEST(the_owner_hears_of_a_client_that_left_before_its_answer) {
    KM_AUTO(rig) r = {0};
    assert_ok(start(&r, (km_http_config){0}));
    close(ask(&r, "GET /hold HTTP/1.1\r\n\r\n"));
    WAIT_FOR(turn(&r) && r.closed == 1);
}

TEST(at_the_limit_an_idle_connection_makes_room_and_a_busy_one_stays) {
    KM_AUTO(rig) r = {0};
    assert_ok(start(&r, (km_http_config){.stream.max_connections = 2}));
    int busy = ask(&r, "GET /hold HTTP/1.0\r\n\r\n");
    WAIT_FOR(turn(&r) && r.held);
    int idle = ask(&r, "GET /slow");
    expect_then_close(&r, ask(&r, "GET /new HTTP/1.0\r\n\r\n"), "/new");
    expect_then_close(&r, idle, "");
    km_http_respond(r.held, 200, "text/plain", km_span_of("kept"));
    expect_then_close(&r, busy, "kept");
}

TEST(large_requests_share_a_budget_that_small_ones_do_not_need) {
    KM_AUTO(rig) r = {0};
    KM_AUTO(km_buffer) large = {0};
    km_buffer_printf(&large, "PUT /hold HTTP/1.0\r\nContent-Length: 30000\r\n\r\n%030000d", 0);
    assert_ok(start(&r, (km_http_config){.max_body_bytes = KM_MIB(1), .max_buffered_bytes = 59000}));
    int first = ask(&r, km_buffer_text(&large));
    WAIT_FOR(turn(&r) && r.held);
    expect_then_close(&r, ask(&r, km_buffer_text(&large)), "503");
    expect_then_close(&r, ask(&r, "GET /small HTTP/1.0\r\n\r\n"), "/small");
    km_http_respond(r.held, 204, "", (km_span){0});
    expect_then_close(&r, first, "204");
    r.held = NULL;
    int again = ask(&r, km_buffer_text(&large));
    WAIT_FOR(turn(&r) && r.held);
    close(again);
}

TEST(the_largest_unfinished_request_gives_way) {
    KM_AUTO(rig) r = {0};
    KM_AUTO(km_buffer) text = {0};
    assert_ok(start(&r, (km_http_config){.max_body_bytes = KM_MIB(1), .max_buffered_bytes = 59000}));
    km_buffer_printf(&text, "PUT / HTTP/1.1\r\nContent-Length: 900000\r\nExpect: 100-continue\r\n\r\n%050000d", 0);
    int hoarder = ask(&r, km_buffer_text(&text));
    km_buffer_truncate(&text, 0);
    WAIT_FOR(hear(&r, hoarder, &text) || text.len > 0);
    km_buffer_truncate(&text, 0);
    km_buffer_printf(&text, "PUT / HTTP/1.0\r\nContent-Length: 15000\r\n\r\n%015000d", 0);
    expect_then_close(&r, ask(&r, km_buffer_text(&text)), "200 OK");
    expect_then_close(&r, hoarder, "503");
}

TEST(a_draining_server_answers_and_then_closes) {
    KM_AUTO(rig) r = {0};
    assert_ok(start(&r, (km_http_config){0}));
    int fd = ask(&r, "GET /hold HTTP/1.1\r\n\r\n");
    WAIT_FOR(turn(&r) && r.held);
    km_http_server_drain(r.server);
    km_http_respond(r.held, 200, "text/plain", km_span_of("last"));
    expect_then_close(&r, fd, "Connection: close\r\n\r\nlast");
}

TEST(bad_addresses_and_plaintext_off_loopback_are_refused) {
    KM_AUTO(rig) r = {0};
    assert_fails(start(&r, (km_http_config){.stream.address = "0.0.0.0:0"}), KM_INVALID, "needs TLS");
    assert_fails(start(&r, (km_http_config){.stream.address = ":0"}), KM_INVALID, "needs TLS");
    assert_fails(start(&r, (km_http_config){.stream.address = "8200"}), KM_INVALID, "HOST:PORT");
    assert_fails(start(&r, (km_http_config){.stream.address = "127.0.0.1:65536"}), KM_INVALID, "HOST:PORT");
}

TEST(a_unix_socket_is_private_and_replaces_only_a_dead_one) {
    char folder[] = "/tmp/keymill-XXXXXX", address[64];
    assert_non_null(mkdtemp(folder));
    struct sockaddr_un where = {.sun_family = AF_UNIX};
    snprintf(where.sun_path, sizeof where.sun_path, "%s/s", folder);
    snprintf(address, sizeof address, "unix:%s/s", folder);
    int dead = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(dead, (struct sockaddr *)&where, sizeof where), 0);
    close(dead);

    KM_AUTO(rig) r = {0};
    struct stat file;
    assert_ok(start(&r, (km_http_config){.stream.address = address}));
    assert_true(stat(where.sun_path, &file) == 0 && (file.st_mode & 0777) == 0600);
    assert_fails(start(&r, (km_http_config){.stream.address = address}), KM_UNAVAILABLE, "in use");
    km_http_server_free(&r.server);
    assert_int_equal(rmdir(folder), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelined_requests_wait_for_a_late_answer),
        cmocka_unit_test(a_reply_larger_than_the_socket_arrives_whole),
        cmocka_unit_test(the_owner_hears_of_a_client_that_left_before_its_answer),
        cmocka_unit_test(at_the_limit_an_idle_connection_makes_room_and_a_busy_one_stays),
        cmocka_unit_test(large_requests_share_a_budget_that_small_ones_do_not_need),
        cmocka_unit_test(the_largest_unfinished_request_gives_way),
        cmocka_unit_test(a_draining_server_answers_and_then_closes),
        cmocka_unit_test(bad_addresses_and_plaintext_off_loopback_are_refused),
        cmocka_unit_test(a_unix_socket_is_private_and_replaces_only_a_dead_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
