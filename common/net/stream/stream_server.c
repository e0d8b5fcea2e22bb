// A request and its reply cost one read and one write: the read event stays armed, the write event is armed only for
// a backlog, and deadlines are plain fields that one timer sweeps.
//
// A stream is freed only from the loop's own callbacks, or with the server. km_stream_abort just marks it and activates
// its read event, so whoever calls a km_stream function can go on using the stream until it returns to the loop.
#include "common/net/stream/stream_server.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/net/stream/listen.h"

enum {
    READ_BYTES = 64 << 10,
    KEPT_OUTPUT_BYTES = 8 << 10,
    SWEEP_INTERVAL_US = 250000,
    ACCEPTS_PER_TURN = 64,
    SPARE_DESCRIPTORS = 256,
    HANDSHAKE_TIMEOUT_US = 10000000,
    // Closing with input unread resets the connection, which can destroy a reply on its way. So we read on for a while.
    LINGER_US = 2000000,
};

typedef enum { OPEN, FINISHING, LINGERING, CLOSING } stream_phase;

struct km_stream {
    km_stream_server *server;
    int fd;
    SSL *ssl; // Made when the first byte comes.
    struct event *readable, *writable;
    void *state;
    km_buffer output;
    size_t written; // Of the output.
    int64_t deadline_us;
    int64_t transport_deadline_us; // For the handshake, a backlog or lingering.
    stream_phase phase;
    bool paused, awaits_writable, idle;
    km_stream *prev, *next;
    km_stream *idle_prev, *idle_next;
    char *identity;
    char address[KM_PEER_NAME_SIZE];
};

struct km_stream_server {
    km_stream_config config;
    km_stream_events events;
    struct event_base *base;
    int fd;       // -1 once it has stopped accepting.
    int spare_fd; // -1 if it keeps none, or a connection has its place.
    struct event *acceptable, *sweep;
    km_stream *streams;
    km_stream *idle; // Longest idle first.
    unsigned count;
    uint8_t input[READ_BYTES];
};

// What a read or a write gives in place of a count.
enum { WOULD_BLOCK = 0, BROKEN = -1 };

static void set_idle(km_stream *stream, bool idle) {
    if (stream->idle)
        DL_DELETE2(stream->server->idle, stream, idle_prev, idle_next);
    if (idle)
        DL_APPEND2(stream->server->idle, stream, idle_prev, idle_next);
    stream->idle = idle;
}

static void take_spare_descriptor(km_stream_server *server) {
    if (server->config.keeps_spare_descriptor && server->spare_fd < 0 && server->fd >= 0)
        server->spare_fd = fcntl(server->fd, F_DUPFD_CLOEXEC, 0);
}

static void free_spare_descriptor(km_stream_server *server) {
    if (server->spare_fd >= 0)
        close(server->spare_fd);
    server->spare_fd = -1;
}

static void destroy(km_stream *stream) {
    km_stream_server *server = stream->server;
    stream->phase = CLOSING;
    server->events.closed(stream->state);
    set_idle(stream, false);
    DL_DELETE(server->streams, stream);
    server->count--;
    event_free(stream->readable);
    event_free(stream->writable);
    SSL_free(stream->ssl);
    close(stream->fd);
    take_spare_descriptor(server);
    km_buffer_free(&stream->output);
    free(stream->identity);
    free(stream);
}

static void set_armed(struct event *event, bool armed) {
    if (armed)
        event_add(event, NULL);
    else
        event_del(event);
}

static void await_writable(km_stream *stream, bool wanted) {
    if (wanted == stream->awaits_writable)
        return;
    set_armed(stream->writable, wanted);
    stream->awaits_writable = wanted;
}

static ssize_t plain_result(ssize_t count) {
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return WOULD_BLOCK;
    return count > 0 ? count : BROKEN;
}

static ssize_t tls_result(km_stream *stream, int count) {
    if (count > 0)
        return count;
    int error = SSL_get_error(stream->ssl, count);
    ERR_clear_error();
    if (error == SSL_ERROR_WANT_WRITE)
        await_writable(stream, true);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? WOULD_BLOCK : BROKEN;
}

static bool start_tls(km_stream *stream) {
    if (km_tls_new_connection(stream->server->config.tls, NULL, &stream->ssl).code != KM_OK ||
        !SSL_set_fd(stream->ssl, stream->fd))
        return false;
    SSL_set_accept_state(stream->ssl);
    SSL_set_mode(stream->ssl,
                 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    SSL_set_options(stream->ssl, SSL_OP_CLEANSE_PLAINTEXT);
    SSL_set_read_ahead(stream->ssl, 1);
    return true;
}

// The identity is set when the handshake ends.
static bool is_in_handshake(const km_stream *stream) {
    return stream->server->config.tls && !stream->identity;
}

// Returns 1 when the handshake is done, and otherwise WOULD_BLOCK or BROKEN.
static ssize_t continue_handshake(km_stream *stream) {
    if (!stream->ssl && !start_tls(stream))
        return BROKEN;
    ERR_clear_error();
    ssize_t result = tls_result(stream, SSL_do_handshake(stream->ssl));
    if (result <= 0)
        return result;
    char identity[KM_IDENTITY_SIZE];
    km_tls_peer_identity(stream->ssl, identity);
    stream->identity = km_text_copy(km_span_of(identity));
    stream->transport_deadline_us = 0;
    if (stream->output.len > 0)
        km_stream_wake(stream);
    return 1;
}

static ssize_t read_some(km_stream *stream) {
    uint8_t *input = stream->server->input;
    if (!stream->server->config.tls || stream->phase == LINGERING)
        return plain_result(recv(stream->fd, input, READ_BYTES, 0));
    ssize_t result = is_in_handshake(stream) ? continue_handshake(stream) : 1;
    return result > 0 ? tls_result(stream, SSL_read(stream->ssl, input, READ_BYTES)) : result;
}

static ssize_t write_some(km_stream *stream) {
    km_span rest = km_span_from(km_buffer_span(&stream->output), stream->written);
    if (stream->ssl)
        return tls_result(stream, SSL_write(stream->ssl, rest.data, (int)KM_MIN(rest.len, INT_MAX)));
    return plain_result(send(stream->fd, rest.data, rest.len, MSG_NOSIGNAL));
}

// The socket does not announce what OpenSSL has already read from it.
static void read_buffered_later(km_stream *stream) {
    if (stream->ssl && stream->phase == OPEN && !stream->paused && SSL_has_pending(stream->ssl))
        event_active(stream->readable, EV_READ, 0);
}

static void on_readable(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_stream *stream = context;
    ssize_t count = stream->phase == CLOSING ? BROKEN : read_some(stream);
    if (count == BROKEN) {
        destroy(stream);
    } else if (count > 0) {
        km_stream_server *server = stream->server;
        if (stream->phase == OPEN)
            server->events.received(stream->state, (km_span){server->input, (size_t)count});
        km_wipe(server->input, (size_t)count);
        read_buffered_later(stream);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_stream *stream = context;
    if (is_in_handshake(stream)) {
        await_writable(stream, false);
        event_active(stream->readable, EV_READ, 0);
        return;
    }
    km_stream_flush(stream);
    if (stream->phase == OPEN && stream->output.len == 0)
        stream->server->events.drained(stream->state);
}

static void linger(km_stream *stream) {
    if (stream->ssl)
        SSL_shutdown(stream->ssl);
    ERR_clear_error();
    shutdown(stream->fd, SHUT_WR);
    stream->phase = LINGERING;
    stream->transport_deadline_us = km_now_us() + LINGER_US;
    set_idle(stream, true);
    event_add(stream->readable, NULL);
}

void km_stream_flush(km_stream *stream) {
    if (stream->phase == LINGERING || stream->phase == CLOSING || is_in_handshake(stream))
        return;
    km_buffer *output = &stream->output;
    size_t written_before = stream->written;
    while (stream->written < output->len) {
        ssize_t count = write_some(stream);
        if (count == BROKEN) {
            km_stream_abort(stream);
            return;
        }
        if (count == WOULD_BLOCK)
            break;
        stream->written += (size_t)count;
    }

    bool backlog = stream->written < output->len;
    if (!backlog) {
        km_buffer_clear(output, KEPT_OUTPUT_BYTES);
        stream->written = 0;
        stream->transport_deadline_us = 0;
    } else if (stream->written > written_before || stream->transport_deadline_us == 0) {
        stream->transport_deadline_us = km_now_us() + stream->server->config.write_timeout_ms * KM_US_PER_MS;
    }
    if (stream->written > output->len / 2) {
        km_buffer_consume(output, stream->written);
        stream->written = 0;
    }

    await_writable(stream, backlog);
    if (!backlog && stream->phase == FINISHING)
        linger(stream);
}

static void arm_sweep(km_stream_server *server) {
    if (!evtimer_pending(server->sweep, NULL))
        evtimer_add(server->sweep, &(struct timeval){.tv_usec = SWEEP_INTERVAL_US});
}

static bool has_passed(int64_t deadline_us, int64_t now_us) {
    return deadline_us != 0 && deadline_us <= now_us;
}

static void on_sweep(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_stream_server *server = context;
    int64_t now_us = km_now_us();
    for (km_stream *stream = server->streams; stream; stream = stream->next)
        if (has_passed(stream->deadline_us, now_us) || has_passed(stream->transport_deadline_us, now_us))
            km_stream_abort(stream);
    if (server->fd >= 0)
        event_add(server->acceptable, NULL);
    if (server->streams)
        arm_sweep(server);
}

static void add_stream(km_stream_server *server, int fd, const struct sockaddr_storage *peer) {
    km_stream *stream = KM_NEW(km_stream);
    stream->server = server;
    stream->fd = fd;
    stream->readable = event_new(server->base, fd, EV_READ | EV_PERSIST, on_readable, stream);
    stream->writable = event_new(server->base, fd, EV_WRITE | EV_PERSIST, on_writable, stream);
    if (!stream->readable || !stream->writable)
        km_panic("out of memory");
    if (server->config.tls)
        stream->transport_deadline_us = km_now_us() + HANDSHAKE_TIMEOUT_US;
    km_peer_name(peer, stream->address);
    DL_APPEND(server->streams, stream);
    server->count++;
    set_idle(stream, true);
    if (event_add(stream->readable, NULL) != 0)
        km_stream_abort(stream);
    arm_sweep(server);
    stream->state = server->events.opened(server->events.context, stream);
}

static void on_acceptable(evutil_socket_t listener, short what, void *context) {
    (void)what;
    km_stream_server *server = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage peer = {0};
        socklen_t len = sizeof peer;
        int fd = accept4(listener, (struct sockaddr *)&peer, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
        // Linux reports EMFILE even if no connection waits, so only the first try of a turn can be believed.
        if (fd < 0 && errno == EMFILE && i > 0)
            return;
        if (fd < 0 && errno == EMFILE && server->spare_fd >= 0) {
            free_spare_descriptor(server);
            fd = accept4(listener, (struct sockaddr *)&peer, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
        }
        if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)) {
            // The listener stays readable, so stop watching it until the next sweep rather than spin.
            event_del(server->acceptable);
            arm_sweep(server);
            if (server->idle)
                km_stream_abort(server->idle);
        }
        if (fd < 0)
            return;

        if (server->count >= server->config.max_connections) {
            if (!server->idle) {
                close(fd);
                continue;
            }
            destroy(server->idle);
        }
        add_stream(server, fd, &peer);
    }
}

// Raises the process's limit on descriptors if it has to, and leaves some for the database and the workers.
static unsigned affordable_connections(unsigned wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return wanted;
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (wanted > limit.rlim_cur / 4 && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return (unsigned)KM_MIN(wanted, limit.rlim_cur - KM_MIN(SPARE_DESCRIPTORS, limit.rlim_cur / 2));
}

KM_RESULT km_stream_server_open(struct event_base *base, const km_stream_config *config, const km_stream_events *events,
                                km_stream_server **out) {
    int fd = -1;
    KM_TRY(km_listen(config->address, !config->tls && !config->holds_no_secrets, &fd));
    if (config->tls)
        signal(SIGPIPE, SIG_IGN); // OpenSSL writes without MSG_NOSIGNAL.
    km_stream_server *server = KM_NEW(km_stream_server);
    server->config = *config;
    server->config.max_connections = affordable_connections(config->max_connections);
    server->events = *events;
    server->base = base;
    server->fd = fd;
    server->spare_fd = -1;
    take_spare_descriptor(server);
    server->acceptable = event_new(base, fd, EV_READ | EV_PERSIST, on_acceptable, server);
    server->sweep = evtimer_new(base, on_sweep, server);
    if (!server->acceptable || !server->sweep || event_add(server->acceptable, NULL) != 0)
        km_panic("out of memory");
    *out = server;
    return KM_SUCCESS;
}

void km_stream_server_stop_accepting(km_stream_server *server) {
    if (server->fd < 0)
        return;
    event_del(server->acceptable);
    free_spare_descriptor(server);
    km_listen_close(server->fd);
    server->fd = -1;
}

bool km_stream_server_has_output(const km_stream_server *server) {
    for (const km_stream *stream = server->streams; stream; stream = stream->next)
        if (stream->phase != CLOSING && stream->written < stream->output.len)
            return true;
    return false;
}

void km_stream_server_free(km_stream_server **server) {
    if (!*server)
        return;
    km_stream_server_stop_accepting(*server);
    for (km_stream *next = NULL, *stream = (*server)->streams; stream; stream = next) {
        next = stream->next;
        destroy(stream);
    }
    event_free((*server)->acceptable);
    event_free((*server)->sweep);
    free(*server);
    *server = NULL;
}

km_buffer *km_stream_output(km_stream *stream) {
    return &stream->output;
}

void km_stream_wake(km_stream *stream) {
    event_active(stream->writable, EV_WRITE, 0);
}

void km_stream_pause_reading(km_stream *stream, bool paused) {
    if (stream->phase != OPEN || paused == stream->paused)
        return;
    stream->paused = paused;
    set_armed(stream->readable, !paused);
    read_buffered_later(stream);
}

void km_stream_set_deadline(km_stream *stream, int64_t deadline_us, bool idle) {
    stream->deadline_us = deadline_us;
    set_idle(stream, idle);
}

void km_stream_finish(km_stream *stream) {
    if (stream->phase != OPEN)
        return;
    if (is_in_handshake(stream)) {
        km_stream_abort(stream);
        return;
    }
    km_stream_pause_reading(stream, true);
    stream->phase = FINISHING;
    km_stream_flush(stream);
}

void km_stream_abort(km_stream *stream) {
    stream->phase = CLOSING;
    event_active(stream->readable, EV_READ, 0);
}

const char *km_stream_address(const km_stream *stream) {
    return stream->address;
}

const char *km_stream_identity(const km_stream *stream) {
    return stream->identity ? stream->identity : "";
}
