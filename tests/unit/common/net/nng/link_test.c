#include "common/net/nng/link.h"

#include <arpa/inet.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/limits.h"
#include "common/system/file.h"
#include "tests/support/loopback.h"

// A listener that echoes, and a dialer that counts what comes back. "bye" is echoed, and then the peer is dropped.
typedef struct {
    char url[128];
    uint16_t port;
    km_listener *listener;
    km_dialers *dialers;
    km_dialer *dialer;
    atomic_uint peer, joins, leaves, echoes, admitted, forgotten, receiving_us;
    atomic_size_t echoed_bytes;
} fixture;

static void admit(void *context, const km_peer *peer) {
    (void)peer;
    ((fixture *)context)->admitted++;
}

static void echo(void *context, uint32_t peer, km_message *message) {
    fixture *f = context;
    km_span bytes = km_message_span(message);
    km_listener_send(f->listener, peer, &bytes, 1);
    if (km_span_is(bytes, "bye"))
        km_listener_drop(f->listener, peer);
    km_message_free(&message);
}

static void forget(void *context, uint32_t peer) {
    (void)peer;
    ((fixture *)context)->forgotten++;
}

static void joined(void *context, const km_peer *peer) {
    fixture *f = context;
    f->peer = peer->id;
    f->joins++;
}

static void received(void *context, uint32_t peer, km_message *message) {
    (void)peer;
    fixture *f = context;
    f->echoed_bytes += km_message_span(message).len;
    km_message_free(&message);
    f->echoes++;
    usleep(f->receiving_us);
}

static void left(void *context, uint32_t peer) {
    (void)peer;
    ((fixture *)context)->leaves++;
}

static km_link_events added(void *context, km_dialer *dialer, const char *url) {
    (void)url;
    ((fixture *)context)->dialer = dialer;
    return (km_link_events){joined, received, left, context};
}

static void removed(void *context, void *events_context) {
    (void)context, (void)events_context;
}

static KM_RESULT listen_on(fixture *f, const char *url) {
    km_listener_config config = {.urls = (const char *[]){url, NULL}};
    return km_listener_open(&config, &(km_link_events){admit, echo, forget, f}, &f->listener);
}

static KM_RESULT dial(fixture *f, const char *url) {
    km_dialers_config config = {.urls = (const char *[]){url, NULL}, .added = added, .removed = removed, .context = f};
    return km_dialers_open(&config, &f->dialers);
}

static void round_trip(fixture *f, km_span bytes) {
    unsigned before = f->echoes;
    km_dialer_send(f->dialer, f->peer, &bytes, 1);
    WAIT_FOR(f->echoes > before);
}

// On a slow machine a dialer gives up a connection that it has just made, so one dial may join more than once.
static void dial_and_join(fixture *f) {
    unsigned before = f->joins;
    assert_ok(dial(f, f->url));
    WAIT_FOR(f->joins > before && f->joins > f->leaves);
}

static void connect_both(fixture *f) {
    assert_ok(listen_on(f, f->url));
    dial_and_join(f);
}

static int set_up(void **state) {
    fixture *f = *state = KM_NEW(fixture);
    f->port = test_free_port();
    snprintf(f->url, sizeof f->url, "tcp://127.0.0.1:%u", f->port);
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    km_dialers_free(&f->dialers);
    km_listener_free(&f->listener);
    free(f);
    return 0;
}

TEST(messages_of_every_size_come_back_and_large_ones_reuse_memory) {
    fixture *f = *state;
    connect_both(f);
    KM_AUTO(km_secret) large = km_secret_new(KM_MAX_FRAME_BYTES);
    round_trip(f, (km_span){0});
    for (int i = 0; i < 4; i++)
        round_trip(f, km_secret_span(&large));
    assert_int_equal(f->echoed_bytes, 4 * large.len);
#ifndef KM_SANITIZED // A sanitizer brings its own allocator.
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    for (int i = 0; i < 20; i++)
        round_trip(f, (km_span){large.data, KM_MIB(4)});
    getrusage(RUSAGE_SELF, &after);
    assert_in_range(after.ru_minflt - before.ru_minflt, 0, 20 * KM_MIB(4) / 4096 / 2);
#endif
}

TEST(a_unix_socket_is_owner_only_and_never_replaces_a_file) {
    fixture *f = *state;
    char folder[] = "/tmp/link test XXXXXX";
    assert_non_null(mkdtemp(folder));
    snprintf(f->url, sizeof f->url, "ipc://%s/socket", folder);
    const char *path = f->url + strlen("ipc://");
    assert_ok(km_file_write(path, km_span_of("precious"), 0600, false));
    assert_fails(listen_on(f, f->url), KM_EXISTS, "not a socket");
    assert_int_equal(unlink(path), 0);
    connect_both(f);
    round_trip(f, km_span_of("hello"));
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    km_listener_free(&f->listener);
    WAIT_FOR(strstr(km_dialers_last_failure(f->dialers).message, "No such file"));
    rmdir(folder);
}

TEST(bad_addresses_are_refused_with_the_reason) {
    fixture *f = *state;
    assert_fails(listen_on(f, "tcp://0.0.0.0:7000"), KM_INVALID, "needs TLS");
    assert_fails(listen_on(f, "tls+tcp://127.0.0.1:7000"), KM_INVALID, "needs a certificate");
    const char *malformed[] = {"",           "localhost:1", "tcp://localhost", "tcp://a:0", "tcp://a:65536",
                               "tcp://[::1", "ipc://"};
    for (size_t i = 0; i < KM_COUNT(malformed); i++)
        assert_fails(dial(f, malformed[i]), KM_INVALID, "is not an address");
    assert_ok(listen_on(f, f->url));
    fixture second = {0};
    assert_fails(listen_on(&second, f->url), KM_UNAVAILABLE, "in use");
}

TEST(a_name_is_resolved) {
    fixture *f = *state;
    snprintf(f->url, sizeof f->url, "tcp://localhost:%u", f->port);
    connect_both(f);
    round_trip(f, km_span_of("hello"));
}

TEST(a_dropped_peer_gets_its_last_message_and_its_old_id_reaches_nobody) {
    fixture *f = *state;
    connect_both(f);
    uint32_t first = f->peer;
    round_trip(f, km_span_of("bye"));
    WAIT_FOR(f->leaves == 1 && f->joins == 2);
    km_dialer_send(f->dialer, first, (km_span[]){km_span_of("stale")}, 1);
    round_trip(f, km_span_of("new"));
    assert_int_equal(f->echoed_bytes, strlen("bye") + strlen("new"));
}

static void assert_hangs_up_on(const fixture *f, km_span message) {
    int fd = test_connect(f->port);
    assert_ok(km_write_all(fd, (km_span){(const uint8_t *)"\0SP\0\0\x30\0\0", 8}, "greeting"));
    assert_ok(km_write_all(fd, message, "message"));
    char byte;
    while (read(fd, &byte, 1) > 0)
        continue;
    close(fd);
}

TEST(oversized_and_headerless_messages_cost_only_their_connection) {
    fixture *f = *state;
    connect_both(f);
    assert_hangs_up_on(f, KM_SPAN(((uint8_t[]){0x7F, 0, 0, 0, 0, 0, 0, 0})));
    assert_hangs_up_on(f, KM_SPAN(((uint8_t[]){0, 0, 0, 0, 0, 0x80, 0, 5})));
    assert_hangs_up_on(f, KM_SPAN(((uint8_t[]){0, 0, 0, 0, 0, 0, 0, 0})));
    assert_hangs_up_on(f, KM_SPAN(((uint8_t[]){0, 0, 0, 0, 0, 0, 0, 6, 1, 2, 3, 4, 5, 6})));
    round_trip(f, km_span_of("still here"));
    assert_int_equal(f->leaves, 0);
}

static void end_with_fin_and_reset(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    shutdown(fd, SHUT_RDWR);
    close(fd);
}

TEST(a_listener_survives_port_probes) {
    fixture *f = *state;
    assert_ok(listen_on(f, f->url));
    for (int i = 1; i <= 1000; i++) {
        end_with_fin_and_reset(test_connect(f->port));
        if (i % 20 == 0)
            usleep(5000); // Stays under the listen backlog.
    }
    assert_ok(dial(f, f->url));
    WAIT_FOR(f->admitted == 1 && f->joins == 1);
    round_trip(f, km_span_of("hello"));
}

TEST(a_dialer_survives_a_port_that_resets_it) {
    fixture *f = *state;
    int resetter = test_listen(&f->port);
    snprintf(f->url, sizeof f->url, "tcp://127.0.0.1:%u", f->port);
    assert_ok(dial(f, f->url));
    for (int i = 0; i < 4; i++)
        end_with_fin_and_reset(accept(resetter, NULL, NULL));
    close(resetter);
    assert_fails(km_dialers_last_failure(f->dialers), KM_UNAVAILABLE, f->url);
    assert_ok(listen_on(f, f->url));
    WAIT_FOR(f->joins == 1);
    round_trip(f, km_span_of("hello"));
    assert_ok(km_dialers_last_failure(f->dialers));
}

TEST(dialers_can_close_at_any_moment_of_connecting) {
    fixture *f = *state;
    uint64_t seed = test_seed();
    assert_ok(listen_on(f, f->url));
    for (int i = 0; i < 300; i++) {
        assert_ok(dial(f, f->url));
        usleep(test_random(&seed) % 600);
        km_dialers_free(&f->dialers);
        assert_int_equal(f->joins, f->leaves);
    }
}

TEST(a_dialer_can_close_while_it_receives) {
    fixture *f = *state;
    assert_ok(listen_on(f, f->url));
    f->receiving_us = 2000;
    for (unsigned i = 1; i <= 30; i++) {
        dial_and_join(f);
        round_trip(f, km_span_of("hello"));
        km_dialers_free(&f->dialers);
    }
    assert_int_equal(f->leaves, f->joins);
}

// If nng's reaper gets stuck on one connection, no later one is ever reported as gone.
TEST(connections_can_end_in_the_middle_of_messages) {
    fixture *f = *state;
    uint64_t seed = test_seed();
    KM_AUTO(km_secret) large = km_secret_new(KM_KIB(300));
    assert_ok(listen_on(f, f->url));
    for (unsigned i = 1; i <= 300; i++) {
        dial_and_join(f);
        for (int sent = 0; sent < 30; sent++)
            km_dialer_send(f->dialer, f->peer, &(km_span){large.data, sent % 10 == 9 ? large.len : 1}, 1);
        usleep(test_random(&seed) % 300);
        km_dialers_free(&f->dialers);
        WAIT_FOR(f->forgotten == f->admitted);
    }
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        LINK_TEST(messages_of_every_size_come_back_and_large_ones_reuse_memory),
        LINK_TEST(a_unix_socket_is_owner_only_and_never_replaces_a_file),
        LINK_TEST(bad_addresses_are_refused_with_the_reason),
        LINK_TEST(a_name_is_resolved),
        LINK_TEST(a_dropped_peer_gets_its_last_message_and_its_old_id_reaches_nobody),
        LINK_TEST(oversized_and_headerless_messages_cost_only_their_connection),
        LINK_TEST(a_listener_survives_port_probes),
        LINK_TEST(a_dialer_survives_a_port_that_resets_it),
        LINK_TEST(dialers_can_close_at_any_moment_of_connecting),
        LINK_TEST(a_dialer_can_close_while_it_receives),
        LINK_TEST(connections_can_end_in_the_middle_of_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
