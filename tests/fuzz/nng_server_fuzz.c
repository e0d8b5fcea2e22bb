// Plays the input, as what follows nng's greeting, to a real server on a Unix socket that echoes each frame. The first
// byte says how much arrives at a time, and whether the connection is trusted after its first frame.
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/net/nng/nng_server.h"

enum { MAX_INPUT_BYTES = 32 << 10 };

static km_loop loop;
static bool trusts;

static void *opened(void *context, km_nng_connection *connection) {
    (void)context;
    return connection;
}

static void echo(void *connection, km_nng_request request) {
    if (trusts)
        km_nng_trust(connection);
    km_buffer_append(km_nng_reply(connection, request.backtrace, request.frame.len), request.frame);
    if (km_span_is(request.frame, "flush"))
        km_nng_flush(connection);
    if (km_span_is(request.frame, "finish"))
        km_nng_finish(connection);
    km_buffer_free(&request.bytes);
}

static void closed(void *connection) {
    (void)connection;
}

static void play(int client, km_span bytes, km_buffer *received) {
    send(client, bytes.data, bytes.len, MSG_NOSIGNAL);
    event_base_loop(loop.base, EVLOOP_NONBLOCK);
    for (ssize_t count; (count = recv(client, km_buffer_reserve(received, BUFSIZ), BUFSIZ, MSG_DONTWAIT)) > 0;)
        received->len += (size_t)count;
}

// Whatever the server was sent, what it sends must be its greeting and whole messages.
static void check_replies(km_span received) {
    km_span part, backtrace, frame;
    size_t size = 0;
    bool is_sound = km_span_take(&received, KM_NNG_GREETING_BYTES, "greeting", &part).code == KM_OK &&
                    km_nng_check_greeting(part, KM_NNG_REPLIER).code == KM_OK;
    while (is_sound && received.len > 0)
        is_sound = km_span_take(&received, km_nng_prefix_bytes(true), "prefix", &part).code == KM_OK &&
                   km_nng_read_prefix(part, true, &size).code == KM_OK &&
                   km_span_take(&received, size, "message", &part).code == KM_OK &&
                   km_nng_split_message(part, &backtrace, &frame).code == KM_OK;
    if (!is_sound)
        km_panic("the server's output is not a series of messages");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0 || size > MAX_INPUT_BYTES || (!loop.base && km_loop_open(&loop).code != KM_OK))
        return 0;
    struct sockaddr_un where = {.sun_family = AF_UNIX};
    char url[sizeof "ipc://" + sizeof where.sun_path];
    snprintf(where.sun_path, sizeof where.sun_path, "/tmp/keymill-nng-fuzz-%d.sock", getpid());
    snprintf(url, sizeof url, "ipc://%s", where.sun_path);
    const km_nng_config config = {.urls = (const char *const[]){url, NULL},
                                  .max_connections = 1,
                                  .max_buffered_bytes = 20000,
                                  .max_stranger_bytes = 5000,
                                  .stall_timeout_ms = 60000};
    const km_nng_events events = {.opened = opened, .received = echo, .closed = closed};
    KM_AUTO_PTR(km_nng_server) server = NULL;
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    if (km_nng_server_open(&loop, &config, &events, &server).code != KM_OK ||
        connect(client, (const struct sockaddr *)&where, sizeof where) != 0)
        km_panic("cannot reach the server under test");

    KM_AUTO(km_buffer) greeting = {0};
    KM_AUTO(km_buffer) received = {0};
    km_nng_put_greeting(&greeting, KM_NNG_REQUESTER);
    play(client, km_buffer_span(&greeting), &received);
    trusts = data[0] % 2 == 1;
    size_t step = (size_t)(data[0] / 2) * (data[0] / 2) + 1;
    for (km_span rest = {data + 1, size - 1}; rest.len > 0; rest = km_span_from(rest, step))
        play(client, (km_span){rest.data, KM_MIN(step, rest.len)}, &received);
    check_replies(km_buffer_span(&received));
    close(client);
    return 0;
}
