// Driving TCP connections from epoll. Requests are small, so a write that blocks never waits for our own reading.
#include "bench/load/connections.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bench/process/interrupt.h"
#include "common/base/limits.h"
#include "common/net/tls/tls.h"
#include "common/system/file.h"

enum { EVENTS = 64, READ_BYTES = 64 << 10 };

struct km_connections {
    const km_load_protocol *protocol;
    const km_workload *workload;
    km_recorder recorder;
    int64_t end_ns;
    int poller;
    km_tls *tls; // May be NULL.
    km_load_connection *connections;
    km_load_call *calls;
    size_t connection_count, call_count, waiting, next_case;
};

void km_connections_free(km_connections **connections) {
    km_connections *run = *connections;
    if (!run)
        return;
    for (size_t i = 0; i < run->connection_count; i++) {
        run->protocol->close(&run->connections[i]);
        SSL_free(run->connections[i].ssl);
        close(run->connections[i].fd);
        km_buffer_free(&run->connections[i].output);
    }
    for (size_t i = 0; i < run->call_count; i++) {
        km_buffer_free(&run->calls[i].request);
        km_buffer_free(&run->calls[i].reply);
    }
    free(run->connections);
    free(run->calls);
    close(run->poller);
    km_tls_free(&run->tls);
    free(run);
    *connections = NULL;
}

void km_load_call_end(km_load_call *call, const km_status *status, km_span output) {
    km_connections *run = call->connection->run;
    if (status->code != KM_OK)
        km_recorder_errors(&run->recorder, 1, status);
    else if (!km_workload_plausible(run->workload, call->sent, output))
        km_recorder_wrong_reply(&run->recorder);
    else
        km_recorder_reply(&run->recorder, call->since_ns, km_now_ns(), call->sent, output);
    call->waiting = false;
    run->waiting--;
}

static KM_RESULT parse_address(const char *text, struct sockaddr_in *out) {
    km_span rest = km_span_of(text);
    if (km_span_starts_with(rest, "http://"))
        rest = km_span_from(rest, strlen("http://"));
    char host[INET_ADDRSTRLEN];
    uint64_t port = 0;
    if (!km_span_to_text(km_span_split(&rest, ':'), host, sizeof host) || !km_span_to_u64(rest, &port) ||
        port > UINT16_MAX || inet_pton(AF_INET, host, &out->sin_addr) != 1)
        return km_fail(KM_INVALID, "'%.60s' is not an IPv4 address and a port", text ? text : "");
    out->sin_family = AF_INET;
    out->sin_port = htons((uint16_t)port);
    return KM_SUCCESS;
}

static KM_RESULT start_tls(km_tls *tls, km_load_connection *connection) {
    KM_TRY(km_tls_new_connection(tls, connection->endpoint->server_name, &connection->ssl));
    // Each write is whole, and each read takes one record. The rest stays in the socket, where epoll sees it.
    SSL_clear_mode(connection->ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_AUTO_RETRY);
    SSL_set_read_ahead(connection->ssl, 0);
    if (!SSL_set_fd(connection->ssl, connection->fd) || SSL_connect(connection->ssl) != 1)
        return km_fail(KM_UNAVAILABLE, "the TLS handshake with %s failed", connection->endpoint->address);
    return KM_SUCCESS;
}

km_load_connection *km_connections_first(km_connections *run) {
    return &run->connections[0];
}

km_status km_load_connection_write(km_load_connection *connection) {
    km_span bytes = km_buffer_span(&connection->output);
    if (!connection->ssl)
        KM_TRY(km_write_all(connection->fd, bytes, "a request"));
    else if (bytes.len > 0 && SSL_write(connection->ssl, bytes.data, (int)bytes.len) <= 0)
        return km_fail(KM_UNAVAILABLE, "cannot write a request to %s", connection->endpoint->address);
    km_buffer_truncate(&connection->output, 0);
    return KM_SUCCESS;
}

km_status km_load_connection_read(km_load_connection *connection) {
    uint8_t bytes[READ_BYTES];
    SSL *ssl = connection->ssl;
    ssize_t len = ssl ? SSL_read(ssl, bytes, sizeof bytes) : read(connection->fd, bytes, sizeof bytes);
    if (len > 0)
        return connection->run->protocol->receive(connection, (km_span){bytes, (size_t)len});
    if (ssl && SSL_want_read(ssl))
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE, "%s closed a connection", connection->endpoint->address);
}

static KM_RESULT add_connection(km_connections *run, const km_load_endpoint *endpoint) {
    struct sockaddr_in address = {0};
    KM_TRY(parse_address(endpoint->address, &address));
    km_load_connection *connection = &run->connections[run->connection_count++];
    *connection =
        (km_load_connection){.run = run, .endpoint = endpoint, .fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    if (connection->fd < 0 || connect(connection->fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        epoll_ctl(run->poller, EPOLL_CTL_ADD, connection->fd, &event) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot connect to %s: %s", endpoint->address, strerror(errno));
    if (run->tls)
        KM_TRY(start_tls(run->tls, connection));
    return run->protocol->open(connection);
}

// Starts each call of the connection that is not waiting, and writes.
static KM_RESULT refill(km_connections *run, km_load_connection *connection) {
    size_t width = run->protocol->calls_per_connection, first = (size_t)(connection - run->connections) * width;
    int64_t now_ns = km_now_ns();
    for (size_t i = first; i < KM_MIN(first + width, run->call_count); i++) {
        km_load_call *call = &run->calls[i];
        // The first call is sent even if a busy machine has used up the round, so that every round has figures.
        if (call->waiting || (call->sent && now_ns >= run->end_ns) || km_interrupted())
            continue;
        km_buffer_truncate(&call->request, 0);
        km_buffer_truncate(&call->reply, 0);
        call->connection = connection;
        call->sent = &run->workload->cases[run->next_case++ % run->workload->case_count];
        call->since_ns = now_ns;
        call->waiting = true;
        run->waiting++;
        KM_TRY(run->protocol->send(call));
    }

    if (run->protocol->flush)
        KM_TRY(run->protocol->flush(connection));
    return km_load_connection_write(connection);
}

static KM_RESULT serve(km_connections *run) {
    for (size_t i = 0; i < run->connection_count; i++)
        KM_TRY(refill(run, &run->connections[i]));
    while (run->waiting > 0) {
        struct epoll_event events[EVENTS];
        int count = epoll_wait(run->poller, events, EVENTS, KM_DEFAULT_TIMEOUT_MS);
        if (count == 0)
            return km_fail(KM_DEADLINE, "no reply came for %d s", KM_DEFAULT_TIMEOUT_MS / 1000);
        for (int i = 0; i < count; i++) {
            km_load_connection *connection = events[i].data.ptr;
            KM_TRY(km_load_connection_read(connection));
            KM_TRY(refill(run, connection));
        }
    }
    return KM_SUCCESS;
}

// The usual soft limit is too low for a thousand connections. If it stays, connecting fails and says so.
static void allow_more_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

km_status km_connections_open(const km_load_endpoint *endpoint, size_t in_flight, km_connections **out) {
    KM_AUTO_PTR(km_connections) run = KM_NEW(km_connections);
    *run = (km_connections){.protocol = endpoint->protocol, .call_count = in_flight};
    run->poller = epoll_create1(EPOLL_CLOEXEC);
    run->calls = km_alloc(in_flight, sizeof *run->calls);
    run->connections = km_alloc(in_flight, sizeof *run->connections);

    const char *const alpn[] = {run->protocol->alpn, NULL};
    km_tls_config tls = {.role = KM_TLS_CLIENT,
                         .cert_file = endpoint->cert_file,
                         .key_file = endpoint->key_file,
                         .ca_file = endpoint->ca_file,
                         .alpn = alpn[0] ? alpn : NULL,
                         .allows_tls_1_2 = run->protocol->allows_tls_1_2};
    if (endpoint->ca_file)
        KM_TRY(km_tls_open(&tls, &run->tls));
    allow_more_descriptors();
    while (run->connection_count * run->protocol->calls_per_connection < in_flight)
        KM_TRY(add_connection(run, endpoint));
    *out = run;
    run = NULL;
    return KM_SUCCESS;
}

km_status km_connections_run(km_connections *run, const km_workload *workload, int64_t duration_us,
                             km_load_result *result) {
    run->workload = workload;
    km_recorder_start(&run->recorder, duration_us, workload->spec.payload_bytes, result);
    run->end_ns = run->recorder.start_ns + duration_us * 1000;
    km_status status = serve(run);
    km_recorder_finish(&run->recorder, workload);
    return status;
}
