// Plays the input, as the frames after HTTP/2's preface, to a real server on a Unix socket. The first byte says how
// much arrives at a time, and whether the server drains meanwhile.
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/net/grpc/grpc_server.h"

enum { MAX_INPUT_BYTES = 32 << 10, MAX_MESSAGE_BYTES = 1 << 20 };

static void answer_at_once(km_grpc_call *call, const km_grpc_request *request) {
    km_status status = KM_SUCCESS;
    km_grpc_call_answer(call, &status, request->message);
}

static void hold(km_grpc_call *call, const km_grpc_request *request) {
    if (request->metadata[0].len > 0)
        km_grpc_call_keep(call);
    km_grpc_call_set_state(call, call);
}

static void finish(void *call) {
    km_status status = km_fail(KM_ABORTED, "the end");
    km_grpc_call_finish(call, &status);
}

static void echo(void *call) {
    for (km_span message; km_grpc_call_peek(call, &message); km_grpc_call_pop(call))
        km_grpc_call_send(call, message);
    if (km_grpc_call_requests_ended(call) || km_grpc_call_draining(call))
        finish(call);
}

static const km_grpc_handler *route(km_span path) {
    static const km_grpc_handler handlers[] = {
        {.max_message_bytes = MAX_MESSAGE_BYTES, .started = answer_at_once},
        {.max_message_bytes = MAX_MESSAGE_BYTES, .started = hold, .cancelled = finish},
        {.max_message_bytes = MAX_MESSAGE_BYTES,
         .streams_requests = true,
         .started = hold,
         .progressed = echo,
         .cancelled = finish},
    };
    size_t index = path.len == 2 ? (size_t)(path.data[1] - '0') : SIZE_MAX;
    return index < KM_COUNT(handlers) ? &handlers[index] : NULL;
}

static void play(int client, struct event_base *base, km_span bytes) {
    uint8_t ignored[4096];
    send(client, bytes.data, bytes.len, MSG_NOSIGNAL);
    event_base_loop(base, EVLOOP_NONBLOCK);
    while (recv(client, ignored, sizeof ignored, MSG_DONTWAIT) > 0)
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0 || size > MAX_INPUT_BYTES)
        return 0;
    struct sockaddr_un where = {.sun_family = AF_UNIX};
    char address[sizeof "unix:" + sizeof where.sun_path];
    snprintf(where.sun_path, sizeof where.sun_path, "/tmp/keymill-grpc-fuzz-%d.sock", getpid());
    snprintf(address, sizeof address, "unix:%s", where.sun_path);
    const km_grpc_config config = {.stream = {.address = address, .max_connections = 1, .write_timeout_ms = 60000},
                                   .max_buffered_bytes = 3000,
                                   .route = route,
                                   .metadata = {"authorization"},
                                   .reserved_prefix = "k-"};
    struct event_base *base = event_base_new();
    km_grpc_server *server = NULL;
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    if (km_grpc_server_open(base, &config, &server).code != KM_OK ||
        connect(client, (const struct sockaddr *)&where, sizeof where) != 0)
        km_panic("cannot reach the server under test");

    play(client, base, km_span_of("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"));
    size_t step = 16 * (size_t)(data[0] / 2 + 1);
    for (km_span rest = {data + 1, size - 1}; rest.len > 0; rest = km_span_from(rest, step)) {
        play(client, base, (km_span){rest.data, KM_MIN(step, rest.len)});
        if (data[0] % 2 == 1 && rest.len < size / 2)
            km_grpc_server_drain(server);
    }
    km_grpc_server_free(&server);
    close(client);
    event_base_free(base);
    return 0;
}
