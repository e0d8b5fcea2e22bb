// A request and its reply cost one read and one write: the read event stays armed, the write event is armed only for
// a backlog, and deadlines are plain fields that one timer sweeps.
//
// A stream is freed only from the loop's own callbacks, or with the server. km_stream_abort just marks it and activates
// its read event, so whoever calls a km_stream function can go on using the stream until it returns to the loop.
#include "common/net/stream/stream_server.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/stream/stream_port.h"
#include "common/net/tls/tls_io.h"

enum {
    READ_BYTES = 64 << 10,
    KEPT_OUTPUT_BYTES = 8 << 10,
    MAX_KEEPING_TLS_BUFFERS = 128, // Connections, at about 34 KiB each.
    SWEEP_INTERVAL_US = 250000,
    HANDSHAKE_TIMEOUT_US = 10000000,
    // Closing with input unread resets the connection, which can destroy a reply on its way. So we read on for a while.
    LINGER_US = 2000000,
};

#define CERTIFICATE_EXPIRED "the peer's certificate has expired"

typedef enum { OPEN, FINISHING, LINGERING, CLOSING } stream_phase;

struct km_stream {
    km_stream_server *server;
    int fd;
    km_tls *tls; // NULL for a plain connection.
    SSL *ssl;    // Made when the first byte comes.
    km_tls_io tls_io;
    struct event *readable, *writable;
    void *state;
    km_buffer output;
    size_t written; // Of the output.
    int64_t deadline_us;
    int64_t transport_deadline_us; // For the handshake, a backlog or lingering.
    int64_t idle_since_us;         // 0 unless it is idle.
    stream_phase phase;
    km_connection_kind kind;
    bool paused, awaits_writable, on_unix_socket, keeps_tls_buffers;
    km_stream *prev, *next;
    km_stream *idle_prev, *idle_next;
    const char *end_cause; // For the log. NULL unless this side has given up on the connection.
    char *identity;
    time_t peer_expires; // 0 unless the connection ends with the peer's certificate.
    char address[KM_PEER_NAME_SIZE];
};

struct km_stream_server {
    km_port_server in_port;
    km_stream_events events;
    struct event_base *base;
    int64_t write_timeout_us;
    bool ends_with_certificate;
    struct event *sweep;
    km_stream *streams;
    km_stream *idle[KM_CONNECTION_KINDS]; // Longest idle first.
    unsigned keeping_tls_buffers;         // Streams that do.
    uint8_t input[READ_BYTES];
};

// What a read or a write gives in place of a count.
enum { WOULD_BLOCK = 0, BROKEN = -1 };

void km_stream_set_idle(km_stream *stream, bool idle) {
    km_stream **list = &stream->server->idle[stream->kind];
    if (stream->idle_since_us)
        DL_DELETE2(*list, stream, idle_prev, idle_next);
    if (idle)
        DL_APPEND2(*list, stream, idle_prev, idle_next);
    stream->idle_since_us = idle ? km_now_us() : 0;
    atomic_store_explicit(&stream->server->in_port.idle_since_us[stream->kind], *list ? (*list)->idle_since_us : 0,
                          memory_order_relaxed);
}

// OpenSSL frees and wipes its 16 KiB buffers after each record, which costs more than a small record's cryptography. So
// a bounded number of streams keep theirs until the next sweep. Plaintext is still wiped as it is read.
static void keep_tls_buffers(km_stream *stream) {
    // From 3.2 on, SSL_free_buffers crashes if OpenSSL has released the read buffer already: it wipes a null pointer.
    if (OpenSSL_version_num() >= 0x30200000)
        return;
    if (stream->keeps_tls_buffers || stream->server->keeping_tls_buffers == MAX_KEEPING_TLS_BUFFERS)
        return;
    stream->keeps_tls_buffers = true;
    stream->server->keeping_tls_buffers++;
    SSL_clear_mode(stream->ssl, SSL_MODE_RELEASE_BUFFERS);
}

static void release_tls_buffers(km_stream *stream) {
    if (!stream->keeps_tls_buffers)
        return;
    stream->keeps_tls_buffers = false;
    stream->server->keeping_tls_buffers--;
    SSL_set_mode(stream->ssl, SSL_MODE_RELEASE_BUFFERS);

    // Before 3.0.14, OpenSSL would also free a record that it is still reading (CVE-2024-4741).
    bool is_between_records = !SSL_has_pending(stream->ssl) && strcmp(SSL_rstate_string(stream->ssl), "RH") == 0;
    if (is_between_records)
        SSL_free_buffers(stream->ssl);
}

static void destroy(km_stream *stream) {
    km_stream_server *server = stream->server;
    km_log_debug("a connection ended", "address", stream->address, "cause", stream->end_cause);
    stream->phase = CLOSING;
    server->events.closed(stream->state);
    km_stream_set_idle(stream, false);
    DL_DELETE(server->streams, stream);
    event_free(stream->readable);
    event_free(stream->writable);
    release_tls_buffers(stream);
    SSL_free(stream->ssl);
    km_tls_io_free(&stream->tls_io);
    close(stream->fd);
    km_stream_port_closed(&server->in_port, stream->kind);
    km_buffer_free(&stream->output);
    free(stream->identity);
    free(stream);
}

// libevent does not arm an event that is waiting to run, so it is always taken off first.
static void set_armed(struct event *event, bool armed) {
    event_del(event);
    if (armed)
        event_add(event, NULL);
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

static void log_tls_failure(const km_stream *stream) {
    long verified = SSL_get_verify_result(stream->ssl);
    km_log(KM_LOG_DEBUG, "TLS failed on a connection", "address", stream->address, "cause",
           verified == X509_V_OK ? ERR_reason_error_string(ERR_peek_error()) : X509_verify_cert_error_string(verified));
}

static ssize_t tls_result(km_stream *stream, int count) {
    if (count > 0)
        return count;
    int error = SSL_get_error(stream->ssl, count);
    if (error == SSL_ERROR_SSL && km_log_debug_is_on())
        log_tls_failure(stream);
    ERR_clear_error();
    if (error == SSL_ERROR_WANT_WRITE)
        await_writable(stream, true);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? WOULD_BLOCK : BROKEN;
}

static ssize_t read_for_tls(km_tls_io *io, void *room, size_t room_bytes) {
    return plain_result(recv(KM_CONTAINER(io, km_stream, tls_io)->fd, room, room_bytes, 0));
}

static ssize_t write_for_tls(km_tls_io *io, const void *data, size_t len) {
    return plain_result(send(KM_CONTAINER(io, km_stream, tls_io)->fd, data, len, MSG_NOSIGNAL));
}

static bool start_tls(km_stream *stream) {
    stream->tls_io = (km_tls_io){.read = read_for_tls, .write = write_for_tls};
    if (km_tls_new_connection(stream->tls, NULL, &stream->ssl).code != KM_OK ||
        !km_tls_io_attach(&stream->tls_io, stream->ssl))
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
    return stream->tls && !stream->identity;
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
    stream->peer_expires = stream->server->ends_with_certificate ? km_tls_peer_expiry(stream->ssl) : 0;
    km_log_debug("a connection has set up TLS", "address", stream->address, "version", SSL_get_version(stream->ssl),
                 "identity", identity);
    stream->transport_deadline_us = 0;
    km_stream_set_idle(stream, stream->idle_since_us != 0); // The time that the handshake took is not held against it.
    if (stream->output.len > 0)
        km_stream_wake(stream);
    return 1;
}

static bool certificate_has_expired(const km_stream *stream) {
    return stream->peer_expires && time(NULL) > stream->peer_expires;
}

static ssize_t read_some(km_stream *stream) {
    uint8_t *input = stream->server->input;
    if (!stream->tls || stream->phase == LINGERING)
        return plain_result(recv(stream->fd, input, READ_BYTES, 0));
    ssize_t result = is_in_handshake(stream) ? continue_handshake(stream) : 1;
    if (result <= 0)
        return result;
    if (certificate_has_expired(stream)) {
        stream->end_cause = CERTIFICATE_EXPIRED;
        return BROKEN;
    }
    keep_tls_buffers(stream);
    return tls_result(stream, SSL_read(stream->ssl, input, READ_BYTES));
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
    km_stream_set_idle(stream, true);
    event_add(stream->readable, NULL);
}

void km_stream_flush(km_stream *stream) {
    if (stream->server->events.flushing && stream->phase == OPEN)
        stream->server->events.flushing(stream->state);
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
        stream->transport_deadline_us = km_now_us() + stream->server->write_timeout_us;
    }
    if (stream->written > output->len / 2) {
        // The rest moves to a buffer of its own size, or a short backlog could keep much memory.
        km_buffer rest = {0};
        km_buffer_append(&rest, km_span_from(km_buffer_span(output), stream->written));
        km_buffer_free(output);
        *output = rest;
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

// NULL if it may stay.
static const char *why_overdue(const km_stream *stream, int64_t now_us) {
    if (has_passed(stream->deadline_us, now_us))
        return "the peer was idle, or too slow with its request";
    if (has_passed(stream->transport_deadline_us, now_us))
        return is_in_handshake(stream) ? "the TLS handshake took too long" : "the peer did not read, or did not close";
    if (stream->idle_since_us && stream->output.len == 0 && certificate_has_expired(stream))
        return CERTIFICATE_EXPIRED;
    return NULL;
}

static void on_sweep(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_stream_server *server = context;
    int64_t now_us = km_now_us();
    for (km_stream *stream = server->streams; stream; stream = stream->next) {
        release_tls_buffers(stream);
        const char *overdue = why_overdue(stream, now_us);
        if (overdue) {
            stream->end_cause = overdue;
            km_stream_abort(stream);
        }
    }
    if (server->streams)
        arm_sweep(server);
}

static void add_stream(km_port_server *in_port, const km_accepted *accepted) {
    km_stream_server *server = KM_CONTAINER(in_port, km_stream_server, in_port);
    km_stream *stream = KM_NEW(km_stream);
    stream->server = server;
    stream->fd = accepted->fd;
    stream->tls = accepted->tls;
    stream->kind = accepted->kind;
    stream->on_unix_socket = accepted->peer.ss_family == AF_UNIX;
    stream->readable = event_new(server->base, stream->fd, EV_READ | EV_PERSIST, on_readable, stream);
    stream->writable = event_new(server->base, stream->fd, EV_WRITE | EV_PERSIST, on_writable, stream);
    if (!stream->readable || !stream->writable)
        km_panic("out of memory");
    if (stream->tls)
        stream->transport_deadline_us = km_now_us() + HANDSHAKE_TIMEOUT_US;
    km_peer_name(&accepted->peer, stream->address);
    km_log_debug("accepted a connection", "address", stream->address);

    DL_APPEND(server->streams, stream);
    km_stream_set_idle(stream, true);
    if (event_add(stream->readable, NULL) != 0)
        km_stream_abort(stream);
    arm_sweep(server);
    stream->state = server->events.opened(server->events.context, stream);
}

static bool close_idle(km_port_server *in_port, km_connection_kind kind, int64_t idle_by_us) {
    km_stream *oldest = KM_CONTAINER(in_port, km_stream_server, in_port)->idle[kind];
    if (!oldest || oldest->idle_since_us > idle_by_us)
        return false;
    oldest->end_cause = "it was idle, and another needed its place";
    destroy(oldest);
    return true;
}

KM_RESULT km_stream_server_open(struct event_base *base, const km_stream_config *config, const km_stream_events *events,
                                km_stream_server *sibling, km_stream_server **out) {
    KM_AUTO_PTR(km_stream_server) server = KM_NEW(km_stream_server);
    server->in_port = (km_port_server){.loop = config->loop, .add = add_stream, .close_idle = close_idle};
    server->events = *events;
    server->base = base;
    server->write_timeout_us = config->write_timeout_ms * KM_US_PER_MS;
    server->ends_with_certificate = config->ends_with_certificate;
    server->sweep = evtimer_new(base, on_sweep, server);
    if (!server->sweep)
        km_panic("out of memory");

    if (sibling)
        km_stream_port_join(&server->in_port, &sibling->in_port);
    else
        km_stream_port_open(&server->in_port, base, config);
    if (config->address)
        KM_TRY(km_stream_server_listen(server, config->address, config->tls));
    *out = server;
    server = NULL;
    return KM_SUCCESS;
}

km_status km_stream_server_listen(km_stream_server *server, const char *address, km_tls *tls) {
    return km_stream_port_listen(&server->in_port, address, tls);
}

void km_stream_server_stop_accepting(km_stream_server *server) {
    km_stream_port_stop_accepting(&server->in_port);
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
    for (km_stream *next = NULL, *stream = (*server)->streams; stream; stream = next) {
        next = stream->next;
        destroy(stream);
    }
    km_stream_port_leave(&(*server)->in_port);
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

void km_stream_set_deadline(km_stream *stream, int64_t deadline_us) {
    stream->deadline_us = deadline_us;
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

bool km_stream_is_surplus(const km_stream *stream) {
    return stream->kind == KM_SURPLUS;
}

bool km_stream_is_on_unix_socket(const km_stream *stream) {
    return stream->on_unix_socket;
}

const char *km_stream_address(const km_stream *stream) {
    return stream->address;
}

const char *km_stream_identity(const km_stream *stream) {
    return stream->identity ? stream->identity : "";
}

const X509 *km_stream_certificate(const km_stream *stream) {
    return stream->identity ? SSL_get0_peer_certificate(stream->ssl) : NULL;
}
