// A request runs as a sequence, under the rules in sequence.h. Its message moves into the sequence's arena before any
// call is made, because the HTTP request is gone as soon as its connection is.
#include "coordinator/fronts/connect/connect.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/formats/message_json.h"
#include "common/net/stream/certificate_end.h"
#include "coordinator/fronts/bulk.h"
#include "coordinator/fronts/connect/errors.h"
#include "coordinator/fronts/connect/request.h"
#include "coordinator/fronts/connect/response_json.h"

#define KEPT_BUFFER_BYTES KM_KIB(64)
// The largest batch fits if its results are bytes. Lists of small fields grow far more when they become JSON.
#define MAX_BATCH_JSON_BYTES KM_MIB(20)

// It lies in the sequence's arena.
typedef struct {
    km_bulk bulk;
    km_connect_exchange *exchange;
    km_span message;
    size_t charged_bytes;
    bool is_taking_calls;
} batch;

struct km_connect_exchange {
    km_connect *connect;
    km_http_connection *connection; // NULL once it has closed.
    km_sequence sequence;

    // Of the open request.
    bool is_open, is_json;
    batch *batch; // NULL for a single call.
};

// ---- Replies

static void free_exchange(km_connect_exchange *exchange) {
    km_caller_free(&exchange->sequence.caller);
    free(exchange);
}

// The body must not lie in the arena. That is freed first, so as not to be held while the body is copied.
static void reply(km_connect_exchange *exchange, unsigned status, const char *content_type, const char *headers,
                  km_span body) {
    if (exchange->batch)
        km_bulk_free(&exchange->batch->bulk);
    exchange->batch = NULL;
    exchange->is_open = false;
    km_sequence_end(&exchange->sequence);

    km_connect *connect = exchange->connect;
    if (exchange->connection)
        km_http_respond_with(exchange->connection, status, content_type, headers, body);
    else
        free_exchange(exchange);
    km_buffer_clear(&connect->reply, KEPT_BUFFER_BYTES);
}

static void reply_error(km_connect_exchange *exchange, unsigned http_status, const km_status *failure) {
    km_buffer *out = &exchange->connect->reply;
    km_buffer_truncate(out, 0);
    km_connect_put_error(out, failure->code, failure->message);
    reply(exchange, http_status, "application/json", km_connect_error_headers(http_status), km_buffer_span(out));
}

static void on_failed(km_sequence *sequence, const km_status *failure) {
    reply_error(KM_CONTAINER(sequence, km_connect_exchange, sequence), km_connect_http_status(failure->code), failure);
}

static KM_RESULT reply_proto(km_connect_exchange *exchange, km_span encoded) {
    reply(exchange, 200, "application/proto", KM_CONNECT_HEADERS, encoded);
    return KM_SUCCESS;
}

// Sends what has been written to the reply buffer.
static KM_RESULT reply_json(km_connect_exchange *exchange) {
    km_buffer *out = &exchange->connect->reply;
    km_buffer_append_byte(out, '\n');
    reply(exchange, 200, "application/json", KM_CONNECT_HEADERS, km_buffer_span(out));
    return KM_SUCCESS;
}

static KM_RESULT send_response(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_connect_exchange *exchange = KM_CONTAINER(sequence, km_connect_exchange, sequence);
    km_span encoded = *(const km_span *)response;
    if (!exchange->is_json)
        return reply_proto(exchange, encoded);
    KM_TRY(km_response_to_json(sequence->last_method->response, encoded, &exchange->connect->reply));
    return reply_json(exchange);
}

// ---- Batch

static KM_RESULT send_results(km_sequence *sequence, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    km_connect_exchange *exchange = KM_CONTAINER(sequence, km_connect_exchange, sequence);
    // Malformed calls get their results without a look at the token.
    if (!exchange->batch->bulk.served)
        km_http_set_from_stranger(exchange->connection);

    KM_AUTO(km_buffer) results = {0};
    km_bulk_end_batch(&exchange->batch->bulk, &results);
    if (!exchange->is_json)
        return reply_proto(exchange, km_buffer_span(&results));

    KM_TRY(km_batch_response_to_json(km_buffer_span(&results), MAX_BATCH_JSON_BYTES, &exchange->connect->reply));
    km_buffer_free(&results);
    return reply_json(exchange);
}

// The results lie outside the arena. Asking for room for half as much again keeps the number of charges small.
static KM_RESULT charge_batch(km_bulk *bulk, size_t expected_bytes) {
    batch *self = KM_CONTAINER(bulk, batch, bulk);
    km_sequence *sequence = &self->exchange->sequence;
    size_t held_bytes = bulk->results.len + expected_bytes;
    if (held_bytes <= self->charged_bytes)
        return KM_SUCCESS;

    size_t wanted_bytes = held_bytes + held_bytes / 2;
    KM_TRY(km_sequence_charge_ahead(sequence, wanted_bytes));
    self->charged_bytes = wanted_bytes;
    return KM_SUCCESS;
}

// With only calls that need a token, a stranger's batch ends as soon as the token has been looked up.
static KM_RESULT admit_call(km_bulk *bulk, const km_method *method) {
    if (method->scope == KM_SCOPE_ANYONE)
        return km_fail(KM_INVALID, "%s needs no token; call it outside a Batch", method->name);
    return charge_batch(bulk, bulk->window_bytes);
}

// A few bytes of calls are charged for megabytes of results. So until a success shows that the sender is no stranger,
// only spare room goes to a batch, and without any it runs one call at a time.
static bool must_wait(const km_bulk *bulk) {
    const batch *self = KM_CONTAINER(bulk, batch, bulk);
    return bulk->running && !bulk->served && !km_sequence_has_ample_room(&self->exchange->sequence);
}

// A call may be done while it is being submitted; `is_taking_calls` keeps that from nesting.
static void advance_batch(km_bulk *bulk) {
    batch *self = KM_CONTAINER(bulk, batch, bulk);
    if (self->is_taking_calls)
        return;
    self->is_taking_calls = true;
    if (!bulk->abandoned)
        km_bulk_take_calls(bulk, self->message);
    self->is_taking_calls = false;

    if (bulk->running) {
        // Calls that were refused unread have results too. Those must be counted even if there is no room for them.
        km_status room = charge_batch(bulk, 0);
        (void)room;
        return;
    }
    km_status outcome = bulk->fault; // Resuming frees the bulk.
    km_sequence_resume(&self->exchange->sequence, &outcome);
}

static KM_RESULT start_batch(km_connect_exchange *exchange, km_span message, int64_t timeout_ms) {
    static const km_bulk_hooks hooks = {.progressed = advance_batch, .admit = admit_call, .is_backlogged = must_wait};
    km_sequence *sequence = &exchange->sequence;
    batch *self = exchange->batch = KM_ARENA_NEW(&sequence->arena, batch, 1);
    *self = (batch){.bulk = {.hooks = &hooks,
                             .submitter = sequence->context->submitter,
                             .caller = sequence->caller,
                             .deadline_us = timeout_ms > 0 ? km_now_us() + timeout_ms * KM_US_PER_MS : 0},
                    .exchange = exchange,
                    .message = message};
    KM_TRY(km_bulk_begin_batch(&self->bulk, message));
    KM_TRY(km_sequence_suspend(sequence, send_results));
    advance_batch(&self->bulk);
    return KM_SUCCESS;
}

// ---- Requests

// The JSON's tree lasts only while this runs, so a thread never holds more than one.
static KM_RESULT encode_json(km_sequence *sequence, const ProtobufCMessageDescriptor *type, km_span json,
                             km_span *out) {
    km_buffer *scratch = &sequence->context->scratch;
    km_status status = km_message_from_canonical_json(type, json, scratch);
    if (status.code == KM_OK)
        *out = km_arena_copy(&sequence->arena, km_buffer_span(scratch));
    km_buffer_clear(scratch, KEPT_BUFFER_BYTES);
    return status;
}

static KM_RESULT start(km_connect_exchange *exchange, const km_connect_request *request, km_span body) {
    km_sequence *sequence = &exchange->sequence;
    const km_stream *stream = km_http_stream(exchange->connection);
    bool may_log_in = !request->method || request->method->id == KM_METHOD_LOGIN; // A batch may hold a login.
    const char *identity = may_log_in ? km_stream_unexpired_identity(stream) : km_stream_identity(stream);
    km_caller_update(&sequence->caller, &(km_credentials){.token = request->token,
                                                          .namespace = request->namespace,
                                                          .address = km_stream_address(stream),
                                                          .identity = identity});
    exchange->is_json = request->is_json;

    // A server that has no room for the message says so before it decodes it.
    KM_TRY(km_sequence_charge_ahead(sequence, body.len));
    km_span message = {0};
    const ProtobufCMessageDescriptor *type =
        request->method ? request->method->request : &pb__batch_request__descriptor;
    if (request->is_json)
        KM_TRY(encode_json(sequence, type, body, &message));
    else
        message = km_arena_copy(&sequence->arena, body);
    km_span idempotency_id = km_arena_copy(&sequence->arena, request->idempotency_id);
    km_http_discard_body(exchange->connection);
    if (request->method && request->method->id == KM_METHOD_GET_JWKS)
        km_http_set_from_stranger(exchange->connection);
    KM_TRY(km_sequence_charge_arena(sequence));

    if (!request->method)
        return start_batch(exchange, message, request->timeout_ms);
    uint32_t timeout_ms = (uint32_t)KM_MIN(request->timeout_ms, KM_MAX_TIMEOUT_MS);
    return km_sequence_call_encoded(sequence, request->method, message, idempotency_id, timeout_ms, send_response);
}

void km_connect_serve(km_connect *connect, km_connect_exchange **state, km_http_connection *connection,
                      const km_http_request *request) {
    if (!*state) {
        *state = KM_NEW(km_connect_exchange);
        **state = (km_connect_exchange){
            .connect = connect, .connection = connection, .sequence.context = &connect->sequences};
    }
    km_connect_exchange *exchange = *state;
    exchange->is_open = true;

    km_connect_request asked = {0};
    unsigned http_status = 0;
    km_status status = km_connect_request_read(request, &asked, &http_status);
    if (status.code == KM_OK)
        status = start(exchange, &asked, request->body);
    if (status.code != KM_OK)
        reply_error(exchange, http_status ?: km_connect_http_status(status.code), &status);
}

void km_connect_exchange_close(km_connect_exchange *exchange) {
    exchange->connection = NULL;
    if (!exchange->is_open) {
        free_exchange(exchange);
        return;
    }
    km_sequence_cancel(&exchange->sequence);
    if (exchange->batch)
        km_bulk_abandon(&exchange->batch->bulk);
}

void km_connect_open(km_connect *connect, const km_sequence_context *sequences) {
    *connect = (km_connect){.sequences = *sequences};
    connect->sequences.failed = on_failed;
}

void km_connect_close(km_connect *connect) {
    km_buffer_free(&connect->sequences.scratch);
    km_buffer_free(&connect->reply);
}
