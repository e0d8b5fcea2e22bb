#include "coordinator/fronts/bulk.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/protocol/frame.h"

enum {
    WINDOW_BYTES = 2 << 20,
    SMALL_RESULT_BYTES = 4 << 10, // So the window holds 512 small calls.
    MAX_BATCH_RESULT_BYTES = 12 << 20,
};

typedef struct km_bulk_item {
    km_call call;
    struct km_bulk_item *prev, *next;
    km_bulk *owner;
    uint64_t id;
    size_t index, cost_bytes;
    km_buffer bytes; // The request, then the idempotency id.
    uint8_t key_id[KM_ID_BYTES];
} item;

typedef struct km_bulk_slot {
    size_t offset, len;
} slot;

static bool is_batch(const km_bulk *bulk) {
    return bulk->slots != NULL;
}

static void put_result(km_bulk *bulk, size_t index, const km_frame_result *result) {
    if (bulk->hooks->adding_result)
        bulk->hooks->adding_result(bulk, result->response.len);
    size_t offset = bulk->results.len;
    km_frame_put_result(&bulk->results, result);
    if (is_batch(bulk))
        bulk->slots[index] = (slot){offset, bulk->results.len - offset};
}

static void put_failure(km_bulk *bulk, size_t index, uint64_t id, const km_status *status) {
    put_result(bulk, index, &(km_frame_result){.id = id, .code = status->code, .message = km_span_of(status->message)});
}

static KM_RESULT batch_full(const char *outcome) {
    return km_fail(KM_OUT_OF_RANGE, "the batch's results are over the limit of %d bytes, and this call %s; use Stream",
                   MAX_BATCH_RESULT_BYTES, outcome);
}

static void record(km_bulk *bulk, const item *it, const km_status *status, km_span response) {
    if (status->code != KM_OK) {
        put_failure(bulk, it->index, it->id, status);
        // A bad token ends the whole, since it cannot change within it. But a batch in which a call has already
        // succeeded must still return its results.
        bool bad_token = status->code == KM_UNAUTHENTICATED && it->call.method->scope != KM_SCOPE_ANYONE;
        bool owes_results = is_batch(bulk) && bulk->served;
        if (bad_token && !owes_results)
            bulk->fault = *status;
    } else if (is_batch(bulk) && bulk->results.len + response.len > MAX_BATCH_RESULT_BYTES &&
               it->call.method->kind != KM_KIND_CHANGE) {
        km_status full = batch_full("was dropped");
        put_failure(bulk, it->index, it->id, &full);
    } else {
        put_result(bulk, it->index,
                   &(km_frame_result){.id = it->id, .method = it->call.method->id, .response = response});
        bulk->served = true;
    }
}

static void item_done(km_call *call, const km_status *status, km_span response) {
    item *it = KM_CONTAINER(call, item, call);
    km_bulk *bulk = it->owner;
    if (!bulk->abandoned)
        record(bulk, it, status, response);
    DL_DELETE(bulk->running, it);
    bulk->window_bytes -= it->cost_bytes;
    km_buffer_free(&it->bytes);
    free(it);
    bulk->hooks->progressed(bulk);
}

static KM_RESULT choose_timeout(const km_bulk *bulk, const km_frame_call *call, uint32_t *timeout_ms) {
    if (bulk->deadline_us == 0) {
        *timeout_ms = call->timeout_ms ?: KM_DEFAULT_TIMEOUT_MS;
        return KM_SUCCESS;
    }

    int64_t left_us = bulk->deadline_us - km_now_us();
    if (left_us <= 0)
        return km_fail(KM_DEADLINE, "the deadline passed while this call waited for its turn, and it did not run");
    uint32_t usual_ms = is_batch(bulk) ? KM_MAX_TIMEOUT_MS : KM_DEFAULT_TIMEOUT_MS;
    uint32_t own_ms = call->timeout_ms ?: usual_ms;
    *timeout_ms = (uint32_t)KM_MIN((int64_t)own_ms, left_us / KM_US_PER_MS + 1);
    return KM_SUCCESS;
}

static KM_RESULT submit(km_bulk *bulk, size_t index, const km_frame_call *call) {
    const km_method *method = km_method_by_id(call->method);
    if (!method)
        return km_fail(KM_UNSUPPORTED, "this coordinator has no method with the number %u", call->method);
    if (is_batch(bulk) && bulk->results.len > MAX_BATCH_RESULT_BYTES)
        return batch_full("did not run");
    uint32_t timeout_ms = 0;
    KM_TRY(choose_timeout(bulk, call, &timeout_ms));
    if (bulk->hooks->admit)
        KM_TRY(bulk->hooks->admit(bulk, method));

    item *it = KM_NEW(item);
    it->owner = bulk;
    it->id = call->id;
    it->index = index;
    km_buffer_append(&it->bytes, call->request);
    km_buffer_append(&it->bytes, call->idempotency_id);
    if (call->key_id)
        memcpy(it->key_id, call->key_id, sizeof it->key_id);
    // Other results are about as large as their requests.
    bool may_be_large = method->kind != KM_KIND_DATA || method->operation.response_size == KM_RESPONSE_AS_ASKED;
    it->cost_bytes = it->bytes.len + (may_be_large ? KM_MAX_RANDOM_BYTES : SMALL_RESULT_BYTES);
    it->call = (km_call){.method = method,
                         .caller = bulk->caller,
                         .request = {it->bytes.data, call->request.len},
                         .idempotency_id = km_span_from(km_buffer_span(&it->bytes), call->request.len),
                         .key_id = call->key_id ? it->key_id : NULL,
                         .timeout_ms = timeout_ms,
                         .in_batch = is_batch(bulk),
                         .done = item_done};

    DL_APPEND(bulk->running, it);
    bulk->window_bytes += it->cost_bytes;
    km_submitter_submit(bulk->submitter, &it->call);
    return KM_SUCCESS;
}

km_status km_bulk_count_calls(km_span message, size_t *out) {
    km_request_frame frame;
    KM_TRY(km_request_frame_decode(message, &frame));
    if (frame.protocol || frame.token.len || frame.namespace.len || frame.replies_seen || frame.ping)
        return km_fail(KM_INVALID, "the message has a field other than 'calls'");
    *out = frame.call_count;
    return KM_SUCCESS;
}

km_status km_bulk_begin_batch(km_bulk *bulk, km_span message) {
    size_t count = 0;
    KM_TRY(km_bulk_count_calls(message, &count));
    bulk->slots = km_alloc(count + 1, sizeof(slot));
    return KM_SUCCESS;
}

bool km_bulk_has_room(const km_bulk *bulk) {
    bool is_backlogged = bulk->hooks->is_backlogged && bulk->hooks->is_backlogged(bulk);
    return bulk->fault.code == KM_OK && bulk->window_bytes < WINDOW_BYTES && !is_backlogged;
}

bool km_bulk_take_calls(km_bulk *bulk, km_span message) {
    km_span rest = km_span_from(message, bulk->message_offset);
    for (km_span encoded; km_bulk_has_room(bulk) && km_frame_next(&rest, &encoded);) {
        size_t index = bulk->taken++;
        km_frame_call call;
        km_status status = km_frame_call_decode(encoded, &call);
        if (status.code == KM_OK)
            status = submit(bulk, index, &call);
        if (status.code != KM_OK)
            put_failure(bulk, index, call.id, &status);
    }
    bulk->message_offset = message.len - rest.len;
    return rest.len == 0;
}

void km_bulk_end_batch(km_bulk *bulk, km_buffer *response) {
    km_buffer_reserve(response, bulk->results.len);
    for (size_t i = 0; i < bulk->taken; i++)
        km_buffer_append(response, (km_span){bulk->results.data + bulk->slots[i].offset, bulk->slots[i].len});
    km_buffer_free(&bulk->results);
}

void km_bulk_abandon(km_bulk *bulk) {
    bulk->abandoned = true;
    for (item *it = bulk->running; it; it = it->next)
        km_submitter_cancel(&it->call);
    km_buffer_free(&bulk->results);
}

void km_bulk_free(km_bulk *bulk) {
    km_buffer_free(&bulk->results);
    free(bulk->slots);
    bulk->slots = NULL;
}
