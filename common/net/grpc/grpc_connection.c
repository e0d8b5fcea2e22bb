// One HTTP/2 connection of the gRPC server: nghttp2's session and callbacks, writing, and GOAWAY.
// nghttp2 itself ends a connection that floods it with resets, CONTINUATION frames, pings or settings.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/net/grpc/grpc_internal.h"
#include "common/net/grpc/grpc_wire.h"
#include "common/net/stream/certificate_end.h"

enum {
    FRAME_HEADER_BYTES = 9,
    WRITE_BYTES = 48 << 10,             // Output is gathered to this size, and a frame more at most.
    CONNECTION_WINDOW_BYTES = 16 << 20, // Each call's own window does the limiting.
    MAX_INVALID_FRAMES = 100,
    GOAWAY_WAIT_MS = 1000, // For the answer to the ping that follows the notice.
};

static km_grpc_call *call_of(nghttp2_session *session, int32_t stream_id) {
    return nghttp2_session_get_stream_user_data(session, stream_id);
}

// ---- What nghttp2 reports

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *connection) {
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        nghttp2_session_set_stream_user_data(session, frame->hd.stream_id,
                                             km_grpc_call_open(connection, frame->hd.stream_id));
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_len,
                     const uint8_t *value, size_t value_len, uint8_t flags, void *connection) {
    (void)flags, (void)connection;
    km_grpc_call *call = call_of(session, frame->hd.stream_id);
    if (call && !call->headers_ended)
        km_grpc_call_take_header(call, (km_span){name, name_len}, (km_span){value, value_len});
    return 0;
}

// nghttp2 would drop such a header in silence, and the call would run in the wrong namespace or without its id.
static int on_invalid_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_len,
                             const uint8_t *value, size_t value_len, uint8_t flags, void *connection) {
    (void)value, (void)value_len, (void)flags, (void)connection;
    km_grpc_call *call = call_of(session, frame->hd.stream_id);
    if (call && !call->headers_ended && call->status.code == KM_OK)
        call->status = km_fail(KM_INVALID, "the header '%.*s' has a control character, or white space at one end",
                               KM_SHOW(((km_span){name, name_len})));
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data, size_t len,
                   void *connection) {
    (void)flags, (void)connection;
    km_grpc_call *call = call_of(session, stream_id);
    if (call)
        km_grpc_call_take_data(call, (km_span){data, len});
    return nghttp2_session_consume_connection(session, len) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    km_grpc_connection *connection = context;
    km_grpc_call *call = call_of(session, frame->hd.stream_id);
    if (call && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)) {
        call->headers_ended = true;
        call->input_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
        km_grpc_call_wake(call);
    } else if (frame->hd.type == NGHTTP2_SETTINGS) {
        connection->settings_received = true;
    } else if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
               connection->phase == KM_GRPC_GOAWAY_ANNOUNCED) {
        km_grpc_connection_go_away(connection);
    }
    return 0;
}

// Frames that make the server reset a stream would otherwise get round nghttp2's limit on the client's own resets.
static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error, void *context) {
    (void)frame;
    km_grpc_connection *connection = context;
    if (error == NGHTTP2_ERR_REFUSED_STREAM)
        return 0;
    connection->invalid_frames++;
    if (connection->invalid_frames > MAX_INVALID_FRAMES)
        nghttp2_session_terminate_session(session, NGHTTP2_ENHANCE_YOUR_CALM);
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    km_grpc_connection *connection = context;
    // The ping waits until the GOAWAY notice is out, because nghttp2 would send it first if both were queued.
    if (frame->hd.type == NGHTTP2_GOAWAY && connection->phase == KM_GRPC_GOAWAY_ANNOUNCED)
        nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL);
    // Once the status is out, a client that is still sending is told to stop (RFC 9113, section 8.1).
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream_id, uint32_t error, void *connection) {
    (void)error, (void)connection;
    km_grpc_call *call = call_of(session, stream_id);
    if (call)
        km_grpc_call_detach(call);
    return 0;
}

// ---- Responses

static ssize_t offer_output(nghttp2_session *session, int32_t stream_id, uint8_t *buffer, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *connection) {
    (void)buffer, (void)source, (void)connection;
    km_grpc_call *call = call_of(session, stream_id);
    if (!call || km_grpc_call_backlog(call) == 0)
        return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY; // Plaintext stays out of nghttp2's buffer.
    return (ssize_t)KM_MIN(room, km_grpc_call_backlog(call));
}

static int write_output(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header, size_t len,
                        nghttp2_data_source *source, void *context) {
    (void)source;
    km_grpc_connection *connection = context;
    km_buffer *out = km_stream_output(connection->stream);
    km_buffer_append(out, (km_span){header, FRAME_HEADER_BYTES});
    km_grpc_call_give_output(call_of(session, frame->hd.stream_id), len, out);
    return out->len >= WRITE_BYTES ? NGHTTP2_ERR_PAUSE : 0;
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

void km_grpc_connection_respond(km_grpc_call *call) {
    nghttp2_session *session = call->connection->session;
    if (call->responded) {
        nghttp2_session_resume_data(session, call->stream_id);
    } else {
        nghttp2_nv headers[] = {header(":status", "200"), header("content-type", "application/grpc")};
        nghttp2_submit_response(session, call->stream_id, headers, KM_COUNT(headers),
                                &(nghttp2_data_provider){.read_callback = offer_output});
        call->responded = true;
    }
    km_grpc_connection_service_soon(call->connection);
}

static const char *http_status_of(const km_grpc_call *call) {
    if (!call->is_post)
        return "405";
    return call->is_grpc ? "200" : "415";
}

void km_grpc_connection_put_status(km_grpc_call *call, const km_status *status) {
    char code[12];
    snprintf(code, sizeof code, "%d", status->code);
    KM_AUTO(km_buffer) text = {0};
    nghttp2_nv headers[6];
    size_t count = 0;
    if (!call->responded) {
        headers[count++] = header(":status", http_status_of(call));
        headers[count++] = header("content-type", "application/grpc");
        headers[count++] = header("grpc-accept-encoding", "identity");
    }
    headers[count++] = header("grpc-status", code);
    if (status->code != KM_OK) {
        km_grpc_put_status_text(&text, km_span_of(status->message));
        headers[count++] = header("grpc-message", km_buffer_text(&text));
    }
    if (call->trailer_name)
        headers[count++] = header(call->trailer_name, km_buffer_text(&call->trailer));

    if (call->responded)
        nghttp2_submit_trailer(call->connection->session, call->stream_id, headers, count);
    else
        nghttp2_submit_response(call->connection->session, call->stream_id, headers, count, NULL);
}

// ---- The session

// HPACK's tables hold the clients' tokens.
static void wiping_free(void *memory, void *unused) {
    (void)unused;
    if (memory)
        km_wipe(memory, malloc_usable_size(memory));
    free(memory);
}

static void *plain_malloc(size_t size, void *unused) {
    (void)unused;
    return malloc(size);
}

static void *plain_calloc(size_t count, size_t size, void *unused) {
    (void)unused;
    return calloc(count, size);
}

static void *plain_realloc(void *memory, size_t size, void *unused) {
    (void)unused;
    return realloc(memory, size);
}

static void open_session(km_grpc_connection *connection) {
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0)
        km_panic("out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_output);
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_mem memory = {
        .malloc = plain_malloc, .free = wiping_free, .calloc = plain_calloc, .realloc = plain_realloc};
    if (nghttp2_session_server_new3(&connection->session, callbacks, connection, option, &memory) != 0)
        km_panic("out of memory");
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);

    const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, KM_GRPC_MAX_CONNECTION_CALLS},
                                               {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, KM_GRPC_MAX_HEADER_BYTES}};
    nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings, KM_COUNT(settings));
    nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW_BYTES);
}

static void detach_calls(km_grpc_connection *connection) {
    while (connection->calls)
        km_grpc_call_detach(connection->calls);
}

static void start_closing(km_grpc_connection *connection) {
    connection->phase = KM_GRPC_CLOSING;
    detach_calls(connection);
    km_stream_finish(connection->stream);
}

// Steps calls and gathers frames until there is a write's worth or nothing to do. False if the session is broken.
static bool gather(km_grpc_connection *connection, const km_buffer *out) {
    for (ssize_t len = 1; len > 0 || connection->woken;) {
        while (connection->woken) {
            km_grpc_call_step(connection->woken);
            km_grpc_server_make_room(connection->server);
        }
        if (out->len >= WRITE_BYTES)
            break;
        const uint8_t *frame = NULL;
        len = nghttp2_session_mem_send(connection->session, &frame);
        if (len < 0)
            return false;
        km_buffer_append(km_stream_output(connection->stream), (km_span){frame, (size_t)len});
    }
    return true;
}

void km_grpc_connection_service(km_grpc_connection *connection) {
    if (!connection->session || connection->phase == KM_GRPC_CLOSING)
        return;
    km_grpc_server_make_room(connection->server);
    km_buffer *out = km_stream_output(connection->stream);
    bool session_ok = gather(connection, out);
    bool has_more = out->len >= WRITE_BYTES;
    event_del(connection->service);
    km_stream_flush(connection->stream);
    if (!session_ok ||
        !(nghttp2_session_want_read(connection->session) || nghttp2_session_want_write(connection->session))) {
        start_closing(connection);
        return;
    }

    // A client that does not read is not read from, so the frames that it is owed cannot pile up.
    bool backed_up = has_more && out->len > 0;
    km_stream_pause_reading(connection->stream, backed_up);
    if (has_more && !backed_up) // By the timer, not at once, so that other connections get their turn.
        event_add(connection->service, &(struct timeval){0});
    if (connection->settings_received) {
        km_stream_set_deadline(connection->stream, 0);
        km_stream_set_idle(connection->stream, connection->kept_calls == 0);
    }
}

void km_grpc_connection_service_soon(km_grpc_connection *connection) {
    event_active(connection->service, EV_TIMEOUT, 0);
}

void km_grpc_connection_watch(km_grpc_connection *connection, int64_t due_us) {
    if (connection->timer_us != 0 && connection->timer_us <= due_us)
        return;
    connection->timer_us = due_us;
    int64_t wait_us = KM_MAX(due_us - km_now_us(), KM_US_PER_MS);
    event_add(connection->timer, &(struct timeval){wait_us / KM_US_PER_SECOND, wait_us % KM_US_PER_SECOND});
}

// The ping's answer shows that the client has seen the notice, so no call that is on its way gets refused.
void km_grpc_connection_go_away(km_grpc_connection *connection) {
    if (connection->phase == KM_GRPC_OPEN && !connection->session) {
        start_closing(connection);
    } else if (connection->phase == KM_GRPC_OPEN) {
        nghttp2_submit_shutdown_notice(connection->session);
        connection->phase = KM_GRPC_GOAWAY_ANNOUNCED;
        connection->active_us = km_now_us();
        km_grpc_connection_watch(connection, connection->active_us + GOAWAY_WAIT_MS * KM_US_PER_MS);
    } else if (connection->phase == KM_GRPC_GOAWAY_ANNOUNCED) {
        nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(connection->session), NGHTTP2_NO_ERROR, NULL, 0);
        connection->phase = KM_GRPC_GOAWAY_SENT;
    }
    km_grpc_connection_service_soon(connection);
}

// ---- What the loop reports

static void on_service(evutil_socket_t fd, short what, void *connection) {
    (void)fd, (void)what;
    km_grpc_connection_service(connection);
}

static void on_timer(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    km_grpc_connection *connection = context;
    int64_t now_us = km_now_us();
    connection->timer_us = 0;
    for (km_grpc_call *call = connection->calls, *next = NULL; call; call = next) {
        next = call->in_connection.next;
        km_grpc_call_check_time(call, now_us);
    }

    if (connection->phase > KM_GRPC_GOAWAY_ANNOUNCED)
        return;
    if (connection->phase == KM_GRPC_OPEN && connection->calls)
        connection->active_us = now_us;
    int64_t wait_ms = connection->phase == KM_GRPC_OPEN ? KM_GRPC_IDLE_TIMEOUT_MS : GOAWAY_WAIT_MS;
    int64_t due_us = connection->active_us + wait_ms * KM_US_PER_MS;
    // The client then connects again, with the certificate that has replaced this one.
    if (connection->phase == KM_GRPC_OPEN)
        due_us = KM_MIN(due_us, connection->certificate_end_us);
    if (due_us <= now_us)
        km_grpc_connection_go_away(connection);
    else
        km_grpc_connection_watch(connection, due_us);
}

static void *on_opened(void *server, km_stream *stream) {
    km_grpc_connection *connection = KM_NEW(km_grpc_connection);
    connection->server = server;
    connection->stream = stream;
    connection->certificate_end_us = INT64_MAX;
    connection->service = evtimer_new(connection->server->base, on_service, connection);
    connection->timer = evtimer_new(connection->server->base, on_timer, connection);
    if (!connection->service || !connection->timer)
        km_panic("out of memory");
    DL_APPEND(connection->server->connections, connection);
    connection->active_us = km_now_us();
    km_grpc_connection_watch(connection, connection->active_us + KM_GRPC_IDLE_TIMEOUT_MS * KM_US_PER_MS);
    km_stream_set_deadline(stream,
                           connection->active_us + connection->server->config.stream.write_timeout_ms * KM_US_PER_MS);
    if (connection->server->draining) // Its TLS handshake began before the drain.
        km_grpc_connection_go_away(connection);
    return connection;
}

static void on_received(void *state, km_span bytes) {
    km_grpc_connection *connection = state;
    if (connection->phase == KM_GRPC_CLOSING)
        return;
    if (!connection->session) {
        open_session(connection);
        connection->certificate_end_us = km_stream_certificate_end_us(connection->stream);
        km_grpc_connection_watch(connection, connection->certificate_end_us);
    }
    ssize_t result = nghttp2_session_mem_recv(connection->session, bytes.data, bytes.len);
    if (result >= 0) {
        km_grpc_connection_service(connection);
        return;
    }
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        km_buffer_append_text(km_stream_output(connection->stream),
                              "HTTP/1.1 505 HTTP Version Not Supported\r\nContent-Type: text/plain\r\n"
                              "Connection: close\r\n\r\nThis port speaks gRPC, over HTTP/2.\n");
    start_closing(connection);
}

static void on_drained(void *state) {
    km_grpc_connection *connection = state;
    event_add(connection->service, &(struct timeval){0});
}

static void on_closed(void *state) {
    km_grpc_connection *connection = state;
    detach_calls(connection);
    if (connection->server->config.connection_closed)
        connection->server->config.connection_closed(connection->state);
    DL_DELETE(connection->server->connections, connection);
    nghttp2_session_del(connection->session);
    event_free(connection->service);
    event_free(connection->timer);
    free(connection);
}

km_stream_events km_grpc_connection_events(km_grpc_server *server) {
    return (km_stream_events){
        .opened = on_opened, .received = on_received, .drained = on_drained, .closed = on_closed, .context = server};
}
