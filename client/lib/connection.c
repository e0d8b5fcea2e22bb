#include "client/lib/connection.h"

#include <sys/epoll.h>

#include "common/base/fallible.h"
#include "common/net/nng/nng_wire.h"

#define KEPT_OUTPUT_BYTES KM_MIB(4)

static bool watch(km_connection *connection, int operation, uint32_t events) {
    struct epoll_event event = {.events = events, .data.ptr = connection};
    if (epoll_ctl(connection->settings->epoll_fd, operation, connection->transport.fd, &event) != 0)
        return false;
    connection->watched_events = events;
    return true;
}

// Only the thread that polls closes a connection. After a failed write, asking for room to write gets its attention.
static void update_watched_events(km_connection *connection) {
    const km_transport *transport = &connection->transport;
    uint32_t events = EPOLLIN | (transport->write_blocked || transport->write_failed ? EPOLLOUT : 0);
    if (events != connection->watched_events)
        watch(connection, EPOLL_CTL_MOD, events);
}

km_status km_connection_dial(km_connection *connection, const char *numeric_url) {
    km_link_url address;
    KM_TRY(km_link_url_parse(numeric_url, &address));
    KM_TRY(km_transport_connect(&connection->transport, &address));
    if (!watch(connection, EPOLL_CTL_ADD, EPOLLOUT))
        return km_fail(KM_UNAVAILABLE, "its socket cannot be polled: %m");
    connection->input.on_unix_socket = address.scheme == KM_LINK_IPC;
    connection->phase = KM_CONNECTION_DIALLING;
    return KM_SUCCESS;
}

static void write_output(km_connection *connection) {
    while (km_connection_unwritten_bytes(connection) > 0) {
        km_span rest = km_span_from(km_buffer_span(&connection->output), connection->written);
        size_t taken = km_transport_write(&connection->transport, rest);
        if (taken == 0)
            return;
        connection->written += taken;
    }
    km_buffer_clear(&connection->output, KEPT_OUTPUT_BYTES);
    connection->written = 0;
}

static KM_RESULT read_input(km_connection *connection) {
    km_buffer *bytes = &connection->input.bytes;
    size_t got = 0;
    // Without TLS, the transport's one read of the socket is all there is.
    do {
        size_t room = km_reply_stream_make_room(&connection->input);
        if (room == 0)
            return KM_OUT_OF_MEMORY;
        KM_TRY(km_transport_read(&connection->transport, bytes->data + bytes->len, room, &got));
        bytes->len += got;
    } while (got > 0 && connection->transport.ssl);
    return KM_SUCCESS;
}

static KM_RESULT advance_to_open(km_connection *connection) {
    if (connection->phase == KM_CONNECTION_DIALLING)
        KM_TRY(
            km_transport_finish_connecting(&connection->transport, connection->settings->tls, connection->server_name));
    connection->phase = KM_CONNECTION_IN_HANDSHAKE;

    bool done = false;
    KM_TRY(km_transport_handshake(&connection->transport, &done));
    if (!done)
        return KM_SUCCESS;
    if (!km_buffer_try_reserve(&connection->output, KM_NNG_GREETING_BYTES))
        return KM_OUT_OF_MEMORY;
    km_nng_put_greeting(&connection->output, KM_NNG_REQUESTER);
    connection->phase = KM_CONNECTION_OPEN;
    return KM_SUCCESS;
}

km_status km_connection_serve(km_connection *connection, uint32_t events) {
    km_transport *transport = &connection->transport;
    transport->readable = events & (EPOLLIN | EPOLLHUP | EPOLLERR);
    if (events & (EPOLLOUT | EPOLLHUP | EPOLLERR))
        transport->write_blocked = false;
    // A write had failed before this event, and all that the peer said before then has been read.
    bool is_finished = transport->write_failed && !transport->readable;

    if (connection->phase != KM_CONNECTION_OPEN)
        KM_TRY(advance_to_open(connection));
    if (connection->phase == KM_CONNECTION_OPEN) {
        write_output(connection);
        KM_TRY(read_input(connection));
    }
    update_watched_events(connection);
    return is_finished ? km_transport_no_answer(transport) : KM_SUCCESS;
}

static size_t head_bytes(const km_connection *connection) {
    return km_nng_prefix_bytes(connection->input.on_unix_socket) + KM_NNG_FIXED_BACKTRACE.len;
}

bool km_connection_begin_frame(km_connection *connection, size_t room_bytes) {
    km_buffer *output = &connection->output;
    km_buffer_consume(output, connection->written);
    connection->written = 0;
    if (!km_buffer_try_reserve(output, head_bytes(connection) + room_bytes))
        return false;
    connection->frame_start = output->len;
    km_nng_put_head(output, connection->input.on_unix_socket, KM_NNG_FIXED_BACKTRACE, 0);
    return true;
}

size_t km_connection_send_frame(km_connection *connection) {
    km_buffer *output = &connection->output;
    size_t frame_bytes = output->len - connection->frame_start - head_bytes(connection);
    km_nng_set_length(output, connection->frame_start, connection->input.on_unix_socket);

    write_output(connection);
    update_watched_events(connection);
    return frame_bytes;
}

void km_connection_close(km_connection *connection) {
    // Closing alone would leave the socket in the set for as long as a child that has yet to exec holds a copy of it.
    if (connection->transport.fd >= 0)
        epoll_ctl(connection->settings->epoll_fd, EPOLL_CTL_DEL, connection->transport.fd, NULL);
    km_transport_close(&connection->transport);
    km_reply_stream_free(&connection->input);
    km_buffer_free(&connection->output);
    connection->written = 0;
    connection->phase = KM_CONNECTION_CLOSED;
}
