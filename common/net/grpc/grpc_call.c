// One gRPC call: its headers, its messages in both directions, its flow control and its clocks.
#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/net/grpc/grpc_internal.h"
#include "common/net/grpc/grpc_wire.h"

enum {
    HEADER_OVERHEAD_BYTES = 32, // RFC 9113, section 6.5.2.
    UNCHARGED_BYTES = 2048,     // The limit on calls bounds these, and ending such a call would free next to nothing.
    WIDE_WINDOW_BYTES = 1 << 20,
    // Clients interleave their messages, so a burst of large ones would all be half received at once. A large message
    // therefore reserves its size first, and gets no more window while the connection has this much reserved.
    MAX_RESERVED_BYTES = 16 << 20,
};

// NOLINTBEGIN(bugprone-macro-parentheses): `node` names a member.
#define JOIN(list, call, node)                            \
    do {                                                  \
        if (!(call)->node.prev)                           \
            DL_APPEND2(list, call, node.prev, node.next); \
    } while (0)

#define LEAVE(list, call, node)                           \
    do {                                                  \
        if ((call)->node.prev)                            \
            DL_DELETE2(list, call, node.prev, node.next); \
        (call)->node.prev = NULL;                         \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

static int64_t stall_limit_ms(const km_grpc_call *call) {
    return call->connection->server->config.stream.write_timeout_ms;
}

static int64_t start_stall_clock(km_grpc_call *call) {
    int64_t due_us = km_now_us() + stall_limit_ms(call) * KM_US_PER_MS;
    km_grpc_connection_watch(call->connection, due_us);
    return due_us;
}

static void charge(km_grpc_call *call, size_t bytes) {
    km_grpc_server *server = call->connection->server;
    km_budget_change(&server->buffered, call->charged_bytes, bytes);
    call->charged_bytes = bytes;
    if (bytes > 0)
        JOIN(server->holders, call, in_holders);
    else
        LEAVE(server->holders, call, in_holders);
}

static void recharge(km_grpc_call *call) {
    size_t bytes = call->input.len + call->output.len + call->held_bytes;
    charge(call, bytes > UNCHARGED_BYTES ? bytes : 0);
}

// Moves the call to the end of the holders, so that it is the last to be ended when memory is short.
static void note_progress(km_grpc_call *call) {
    charge(call, 0);
    recharge(call);
}

// Drops what lies before *offset once that is half of the buffer, so that each byte moves once at most.
static void advance(km_buffer *buffer, size_t *offset, size_t len) {
    *offset += len;
    if (*offset < buffer->len - *offset)
        return;
    km_buffer rest = {0};
    km_buffer_append(&rest, km_span_from(km_buffer_span(buffer), *offset));
    km_buffer_free(buffer);
    *buffer = rest;
    *offset = 0;
}

km_grpc_call *km_grpc_call_open(km_grpc_connection *connection, int32_t stream_id) {
    km_grpc_call *call = KM_NEW(km_grpc_call);
    call->connection = connection;
    call->stream_id = stream_id;
    call->input_due_us = start_stall_clock(call);
    JOIN(connection->calls, call, in_connection);
    JOIN(connection->server->evictable, call, in_evictable);
    km_budget_change(&connection->server->calls, 0, 1);
    if (connection->server->evictable == call && km_budget_must_evict(&connection->server->calls))
        call->status = km_grpc_server_too_many_calls();
    return call;
}

static void free_call(km_grpc_call *call) {
    for (size_t i = 0; i < KM_COUNT(call->metadata); i++)
        km_secret_free(&call->metadata[i]);
    km_buffer_free(&call->input);
    km_buffer_free(&call->output);
    km_buffer_free(&call->trailer);
    free(call);
}

// ---- Headers

static KM_RESULT take_metadata(km_grpc_call *call, km_span name, km_span value) {
    const km_grpc_config *config = &call->connection->server->config;
    for (size_t i = 0; i < KM_COUNT(config->metadata) && config->metadata[i]; i++) {
        if (!km_span_is(name, config->metadata[i]))
            continue;
        if (call->metadata[i].data)
            return km_fail(KM_INVALID, "the metadata '%s' is given twice", config->metadata[i]);
        if (value.len > KM_GRPC_MAX_METADATA_BYTES)
            return km_fail(KM_INVALID, "the metadata '%s' is over the limit of %d bytes", config->metadata[i],
                           KM_GRPC_MAX_METADATA_BYTES);
        call->metadata[i] = km_secret_copy(value);
        return KM_SUCCESS;
    }
    if (config->reserved_prefix && km_span_starts_with(name, config->reserved_prefix))
        return km_fail(KM_INVALID, "there is no such metadata as '%.*s'", KM_SHOW(name));
    return KM_SUCCESS;
}

static KM_RESULT read_header(km_grpc_call *call, km_span name, km_span value) {
    call->header_bytes += name.len + value.len + HEADER_OVERHEAD_BYTES;
    if (call->header_bytes > KM_GRPC_MAX_HEADER_BYTES)
        return km_fail(KM_BUSY, "the headers are over the limit of %d bytes", KM_GRPC_MAX_HEADER_BYTES);
    if (km_span_is(name, ":path")) {
        if (km_span_to_text(value, call->path, sizeof call->path))
            call->handler = call->connection->server->config.route(value);
        return call->handler ? KM_SUCCESS : km_fail(KM_UNSUPPORTED, "there is no method '%.*s'", KM_SHOW(value));
    }
    if (km_span_is(name, "grpc-timeout")) {
        int64_t timeout_us = 0;
        KM_TRY(km_grpc_timeout_parse(value, &timeout_us));
        call->deadline_us = km_now_us() + timeout_us;
        km_grpc_connection_watch(call->connection, call->deadline_us);
        return KM_SUCCESS;
    }
    return take_metadata(call, name, value);
}

void km_grpc_call_take_header(km_grpc_call *call, km_span name, km_span value) {
    if (km_span_is(name, ":method"))
        call->is_post = km_span_is(value, "POST");
    else if (km_span_is(name, "content-type"))
        call->is_grpc = km_grpc_is_content_type(value);
    if (call->status.code == KM_OK)
        call->status = read_header(call, name, value);
}

// ---- Requests

static km_span unread(const km_grpc_call *call) {
    return km_span_from(km_buffer_span(&call->input), call->input_offset);
}

void km_grpc_call_take_data(km_grpc_call *call, km_span bytes) {
    if (call->finished || call->status.code != KM_OK)
        return;
    km_buffer_append(&call->input, bytes);
    call->uncredited_bytes += bytes.len;
    recharge(call);
    km_grpc_call_wake(call);
}

static void widen_window(km_grpc_call *call) {
    nghttp2_session_set_local_window_size(call->connection->session, NGHTTP2_FLAG_NONE, call->stream_id,
                                          WIDE_WINDOW_BYTES);
}

static bool reserve(km_grpc_call *call, size_t size) {
    if (size <= NGHTTP2_INITIAL_WINDOW_SIZE || call->reserved_bytes > 0)
        return true;
    size_t taken = call->connection->reserved_bytes;
    call->awaits_reservation = taken > 0 && taken + size > MAX_RESERVED_BYTES;
    if (call->awaits_reservation)
        return false;
    call->reserved_bytes = size;
    call->connection->reserved_bytes += size;
    widen_window(call);
    return true;
}

static void end_reservation(km_grpc_call *call) {
    if (call->reserved_bytes == 0)
        return;
    call->connection->reserved_bytes -= call->reserved_bytes;
    call->reserved_bytes = 0;
    for (km_grpc_call *other = call->connection->calls; other; other = other->in_connection.next)
        if (other->awaits_reservation)
            km_grpc_call_wake(other);
}

// Checks the oldest request, and lets the client send more if that one is not yet whole.
static KM_RESULT follow_input(km_grpc_call *call) {
    km_span input = unread(call);
    size_t size = 0;
    KM_TRY(km_grpc_message_size(input, call->handler->max_message_bytes, &size));
    bool whole = size > 0 && size <= input.len;
    bool streams = call->handler->streams_requests;
    if (!whole && input.len > 0 && call->input_ended)
        return km_fail(KM_INTERNAL, "the request ends inside a message");
    bool has_second_message = whole && input.len > size;
    bool has_no_message = !whole && call->input_ended;
    if (!streams && (has_second_message || has_no_message))
        return km_fail(KM_UNSUPPORTED, "%s takes exactly one message", call->path);

    // A stream may be silent between its messages. A call with one message is timed until its input ends.
    bool awaits_client = streams ? (!whole && input.len > 0) : !call->input_ended;
    if (!awaits_client)
        call->input_due_us = 0;
    else if (call->input_due_us == 0)
        call->input_due_us = start_stall_clock(call);

    if (whole) {
        end_reservation(call);
    } else if (reserve(call, size) && call->uncredited_bytes > 0) {
        nghttp2_session_consume_stream(call->connection->session, call->stream_id, call->uncredited_bytes);
        call->uncredited_bytes = 0;
    }
    return KM_SUCCESS;
}

bool km_grpc_call_peek(const km_grpc_call *call, km_span *message) {
    km_span input = unread(call);
    size_t size = 0;
    // A bad prefix is reported by the call's next step.
    if (!call->connection || km_grpc_message_size(input, call->handler->max_message_bytes, &size).code != KM_OK ||
        size == 0 || size > input.len)
        return false;
    *message = (km_span){input.data + KM_GRPC_PREFIX_BYTES, size - KM_GRPC_PREFIX_BYTES};
    return true;
}

void km_grpc_call_pop(km_grpc_call *call) {
    km_span message;
    if (!km_grpc_call_peek(call, &message))
        return;
    advance(&call->input, &call->input_offset, KM_GRPC_PREFIX_BYTES + message.len);
    note_progress(call);
    km_grpc_call_wake(call);
}

bool km_grpc_call_requests_ended(const km_grpc_call *call) {
    return call->input_ended && unread(call).len == 0;
}

// ---- Responses

size_t km_grpc_call_backlog(const km_grpc_call *call) {
    return call->output.len - call->output_offset;
}

void km_grpc_call_send(km_grpc_call *call, km_span message) {
    if (!call->connection)
        return;
    if (km_grpc_call_backlog(call) == 0)
        call->output_due_us = start_stall_clock(call);
    km_grpc_put_message(&call->output, message);
    recharge(call);
    km_grpc_connection_respond(call);
}

void km_grpc_call_give_output(km_grpc_call *call, size_t len, km_buffer *out) {
    km_buffer_append(out, (km_span){call->output.data + call->output_offset, len});
    advance(&call->output, &call->output_offset, len);
    if (km_grpc_call_backlog(call) > 0) {
        call->output_due_us = start_stall_clock(call);
        recharge(call);
    } else {
        call->output_due_us = 0;
        note_progress(call);
        km_grpc_call_wake(call);
    }
}

void km_grpc_call_set_trailer(km_grpc_call *call, const char *name, const char *text) {
    call->trailer_name = name;
    km_buffer_truncate(&call->trailer, 0);
    km_grpc_put_status_text(&call->trailer, km_span_of(text));
}

void km_grpc_call_finish(km_grpc_call *call, const km_status *status) {
    if (!call->connection) {
        free_call(call);
        return;
    }
    call->finished = true;
    call->status = *status;
    call->held_bytes = call->input_offset = 0;
    call->input_due_us = 0;
    km_buffer_free(&call->input);
    end_reservation(call);
    recharge(call);
    km_grpc_call_wake(call);
}

void km_grpc_call_answer(km_grpc_call *call, const km_status *status, km_span message) {
    if (status->code == KM_OK)
        km_grpc_call_send(call, message);
    km_grpc_call_finish(call, status);
}

// ---- Starting, stepping and ending a call

static void start(km_grpc_call *call) {
    km_grpc_connection *connection = call->connection;
    bool has_expired = km_grpc_call_certificate_has_expired(call);
    km_grpc_request request = {.context = connection->server->config.context,
                               .path = km_span_of(call->path),
                               .address = km_stream_address(connection->stream),
                               .identity = has_expired ? "" : km_stream_identity(connection->stream),
                               .connection_state = &connection->state};
    for (size_t i = 0; i < KM_COUNT(call->metadata); i++)
        request.metadata[i] = km_secret_span(&call->metadata[i]);
    if (!call->handler->streams_requests)
        km_grpc_call_peek(call, &request.message);
    call->started = true;
    call->handler->started(call, &request);
}

static KM_RESULT deadline_passed(void) {
    return km_fail(KM_DEADLINE, "the call's deadline passed");
}

static KM_RESULT run_handler(km_grpc_call *call) {
    if (!call->is_post || !call->is_grpc)
        return km_fail(KM_INVALID, "this port speaks gRPC: send POST with the content-type application/grpc");
    KM_TRY(call->status);
    KM_TRY(follow_input(call));
    if (!call->started && (call->handler->streams_requests || call->input_ended)) {
        if (call->deadline_us != 0 && call->deadline_us <= km_now_us())
            return deadline_passed();
        start(call);
    }
    if (call->started && !call->finished && call->handler->progressed)
        call->handler->progressed(call->state);
    return KM_SUCCESS;
}

void km_grpc_call_step(km_grpc_call *call) {
    LEAVE(call->connection->woken, call, in_woken);
    if (!call->headers_ended)
        return;
    if (!call->finished) {
        km_status status = run_handler(call);
        if (status.code != KM_OK) {
            km_grpc_call_abandon(call, status);
            return;
        }
    }
    if (call->finished && km_grpc_call_backlog(call) == 0) {
        km_grpc_connection_put_status(call, &call->status);
        km_grpc_call_detach(call);
    }
}

static bool is_due(km_grpc_call *call, int64_t due_us, int64_t now_us) {
    if (due_us > now_us)
        km_grpc_connection_watch(call->connection, due_us);
    return due_us != 0 && due_us <= now_us;
}

void km_grpc_call_check_time(km_grpc_call *call, int64_t now_us) {
    if (is_due(call, call->deadline_us, now_us))
        km_grpc_call_abandon(call, deadline_passed());
    else if (is_due(call, call->input_due_us, now_us) || is_due(call, call->output_due_us, now_us))
        km_grpc_call_abandon(call, km_fail(KM_DEADLINE, "a message did not get through within %lld ms",
                                           (long long)stall_limit_ms(call)));
}

void km_grpc_call_abandon(km_grpc_call *call, km_status why) {
    // A status cannot follow half a message. Clients read these two resets as RESOURCE_EXHAUSTED and CANCELLED.
    if (km_grpc_call_backlog(call) > 0 || !call->headers_ended)
        nghttp2_submit_rst_stream(call->connection->session, NGHTTP2_FLAG_NONE, call->stream_id,
                                  why.code == KM_BUSY ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_CANCEL);
    else
        km_grpc_connection_put_status(call, call->finished ? &call->status : &why);
    km_grpc_connection_service_soon(call->connection);
    km_grpc_call_detach(call);
}

void km_grpc_call_detach(km_grpc_call *call) {
    km_grpc_connection *connection = call->connection;
    nghttp2_session_set_stream_user_data(connection->session, call->stream_id, NULL);
    LEAVE(connection->calls, call, in_connection);
    LEAVE(connection->woken, call, in_woken);
    if (!call->in_evictable.prev)
        connection->kept_calls--;
    LEAVE(connection->server->evictable, call, in_evictable);
    end_reservation(call);
    charge(call, 0);
    km_budget_change(&connection->server->calls, 1, 0);
    if (connection->phase == KM_GRPC_OPEN)
        connection->active_us = km_now_us();
    call->connection = NULL;

    if (!call->started || call->finished) {
        free_call(call);
        return;
    }
    // The handler may still be reading the call's one request, but nothing else.
    if (call->handler->streams_requests)
        km_buffer_free(&call->input);
    km_buffer_free(&call->output);
    call->output_offset = 0;
    if (call->handler->cancelled)
        call->handler->cancelled(call->state);
}

void km_grpc_call_set_state(km_grpc_call *call, void *state) {
    call->state = state;
}

bool km_grpc_call_draining(const km_grpc_call *call) {
    return call->connection && call->connection->server->draining;
}

bool km_grpc_call_certificate_has_expired(const km_grpc_call *call) {
    const km_grpc_connection *connection = call->connection;
    return connection && connection->certificate_end_us != INT64_MAX && connection->certificate_end_us <= km_now_us();
}

uint32_t km_grpc_call_timeout_ms(const km_grpc_call *call) {
    if (call->deadline_us == 0)
        return 0;
    int64_t left_ms = (call->deadline_us - km_now_us()) / KM_US_PER_MS + 1;
    return (uint32_t)KM_MIN(KM_MAX(left_ms, 1), (int64_t)UINT32_MAX);
}

void km_grpc_call_wake(km_grpc_call *call) {
    if (!call->connection || call->in_woken.prev)
        return;
    JOIN(call->connection->woken, call, in_woken);
    km_grpc_connection_service_soon(call->connection);
}

void km_grpc_call_keep(km_grpc_call *call) {
    if (!call->connection || !call->in_evictable.prev)
        return;
    LEAVE(call->connection->server->evictable, call, in_evictable);
    call->connection->kept_calls++;
    if (!call->input_ended)
        widen_window(call);
}

void km_grpc_call_set_held_bytes(km_grpc_call *call, size_t bytes) {
    call->held_bytes = bytes;
    if (!call->connection)
        return;
    recharge(call);
    if (km_budget_is_exceeded(&call->connection->server->buffered))
        km_grpc_connection_service_soon(call->connection);
}
