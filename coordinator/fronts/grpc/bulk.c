// Batch and Stream: many calls in one gRPC call. Both feed the pipeline through a window, so that one client's bulk
// work neither fills the queues nor makes results faster than it reads them.
#include <stdlib.h>
#include <utlist.h>

#include "common/base/limits.h"
#include "common/protocol/frame.h"
#include "coordinator/fronts/grpc/services.h"

enum {
    WINDOW_BYTES = 2 << 20,
    SMALL_RESULT_BYTES = 4 << 10,   // So the window holds 512 small calls.
    STREAM_MESSAGE_BYTES = 1 << 20, // Well below the 4 MiB that gRPC clients take by default.
    MAX_BATCH_RESULT_BYTES = 12 << 20,
};

typedef struct bulk bulk;

typedef struct item {
    km_call call;
    struct item *prev, *next;
    bulk *owner;
    uint64_t id;
    size_t index, cost_bytes;
    km_buffer bytes; // The request, then the idempotency id.
    uint8_t key_id[KM_ID_BYTES];
} item;

typedef struct {
    size_t offset, len;
} slot;

// It is freed once the gRPC call is finished and no item is running. Either may come first.
struct bulk {
    km_grpc_call *grpc; // NULL once it is finished.
    km_submitter *submitter;
    km_caller *caller;
    bool is_batch;
    size_t message_offset; // Of the next call in the message at hand.
    size_t taken;          // Calls, over all messages.
    item *running;
    size_t window_bytes;
    km_buffer results;
    slot *slots;     // For a batch: where each call's result lies.
    bool served;     // Some call succeeded.
    km_status fault; // Once set, no more calls are taken.
};

static void free_if_unused(bulk *work) {
    if (work->grpc || work->running)
        return;
    km_caller_free(&work->caller);
    free(work->slots);
    free(work);
}

static void finish(bulk *work, km_status status) {
    km_grpc_call_finish(work->grpc, &status);
    work->grpc = NULL;
    km_buffer_free(&work->results);
    free_if_unused(work);
}

static void send_results(bulk *work) {
    if (work->results.len > 0)
        km_grpc_call_send(work->grpc, km_buffer_span(&work->results));
    km_buffer_free(&work->results);
    km_grpc_call_set_held_bytes(work->grpc, 0);
}

static void put_result(bulk *work, size_t index, const km_frame_result *result) {
    if (!work->is_batch && work->results.len + result->response.len > STREAM_MESSAGE_BYTES)
        send_results(work);
    size_t offset = work->results.len;
    km_frame_put_result(&work->results, result);
    if (work->is_batch)
        work->slots[index] = (slot){offset, work->results.len - offset};
    km_grpc_call_set_held_bytes(work->grpc, work->results.len);
}

static void put_failure(bulk *work, size_t index, uint64_t id, const km_status *status) {
    put_result(work, index, &(km_frame_result){.id = id, .code = status->code, .message = km_span_of(status->message)});
}

static KM_RESULT batch_full(const char *outcome) {
    return km_fail(KM_OUT_OF_RANGE, "the batch's results are over the limit of %d bytes, and this call %s; use Stream",
                   MAX_BATCH_RESULT_BYTES, outcome);
}

static void record(bulk *work, const item *it, const km_status *status, km_span response) {
    if (status->code != KM_OK) {
        put_failure(work, it->index, it->id, status);
        // A bad token ends the gRPC call, since it cannot change within it. But a batch in which a call has already
        // succeeded must still return its results.
        bool bad_token = status->code == KM_UNAUTHENTICATED && it->call.method->scope != KM_SCOPE_ANYONE;
        bool owes_results = work->is_batch && work->served;
        if (bad_token && !owes_results)
            work->fault = *status;
    } else if (work->is_batch && work->results.len + response.len > MAX_BATCH_RESULT_BYTES &&
               it->call.method->kind != KM_KIND_CHANGE) {
        km_status full = batch_full("was dropped");
        put_failure(work, it->index, it->id, &full);
    } else {
        put_result(work, it->index,
                   &(km_frame_result){.id = it->id, .method = it->call.method->id, .response = response});
        work->served = true;
        km_grpc_call_keep(work->grpc);
    }
    km_grpc_call_wake(work->grpc);
}

static void item_done(km_call *call, const km_status *status, km_span response) {
    item *it = KM_CONTAINER(call, item, call);
    bulk *work = it->owner;
    if (work->grpc)
        record(work, it, status, response);
    DL_DELETE(work->running, it);
    work->window_bytes -= it->cost_bytes;
    km_buffer_free(&it->bytes);
    free(it);
    free_if_unused(work);
}

static uint32_t timeout_ms_of(const bulk *work, const km_frame_call *call) {
    uint32_t own = call->timeout_ms;
    uint32_t whole = km_grpc_call_timeout_ms(work->grpc);
    if (own == 0)
        own = work->is_batch && whole != 0 ? KM_MAX_TIMEOUT_MS : KM_DEFAULT_TIMEOUT_MS;
    return whole == 0 ? own : KM_MIN(own, whole);
}

static KM_RESULT submit(bulk *work, size_t index, const km_frame_call *call) {
    const km_method *method = km_method_by_id(call->method);
    if (!method)
        return km_fail(KM_UNSUPPORTED, "this coordinator has no method with the number %u", call->method);
    if (work->is_batch && work->results.len > MAX_BATCH_RESULT_BYTES)
        return batch_full("did not run");

    item *it = KM_NEW(item);
    it->owner = work;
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
                         .caller = work->caller,
                         .request = {it->bytes.data, call->request.len},
                         .idempotency_id = km_span_from(km_buffer_span(&it->bytes), call->request.len),
                         .key_id = call->key_id ? it->key_id : NULL,
                         .timeout_ms = timeout_ms_of(work, call),
                         .in_batch = work->is_batch,
                         .done = item_done};

    DL_APPEND(work->running, it);
    work->window_bytes += it->cost_bytes;
    km_submitter_submit(work->submitter, &it->call);
    return KM_SUCCESS;
}

static KM_RESULT count_calls(km_span message, size_t *out) {
    km_request_frame frame;
    KM_TRY(km_request_frame_decode(message, &frame));
    if (frame.protocol || frame.token.len || frame.namespace.len || frame.replies_seen || frame.ping)
        return km_fail(KM_INVALID, "the message has a field other than 'calls'");
    *out = frame.call_count;
    return KM_SUCCESS;
}

static bool has_room(const bulk *work) {
    return work->fault.code == KM_OK && work->window_bytes < WINDOW_BYTES &&
           km_grpc_call_backlog(work->grpc) < STREAM_MESSAGE_BYTES;
}

// Submits calls while there is room. True when the message has no more.
static bool take_calls(bulk *work, km_span message) {
    km_span rest = km_span_from(message, work->message_offset);
    for (km_span encoded; has_room(work) && km_frame_next(&rest, &encoded);) {
        size_t index = work->taken++;
        km_frame_call call;
        km_status status = km_frame_call_decode(encoded, &call);
        if (status.code == KM_OK)
            status = submit(work, index, &call);
        if (status.code != KM_OK)
            put_failure(work, index, call.id, &status);
    }
    work->message_offset = message.len - rest.len;
    return rest.len == 0;
}

static void batch_progressed(void *state) {
    bulk *work = state;
    km_span message = {0};
    km_grpc_call_peek(work->grpc, &message);
    take_calls(work, message);
    if (work->running)
        return;
    if (work->fault.code == KM_OK) {
        KM_AUTO(km_buffer) ordered = {0};
        km_buffer_reserve(&ordered, work->results.len);
        for (size_t i = 0; i < work->taken; i++)
            km_buffer_append(&ordered, (km_span){work->results.data + work->slots[i].offset, work->slots[i].len});
        km_buffer_free(&work->results);
        km_grpc_call_send(work->grpc, km_buffer_span(&ordered));
    }
    finish(work, work->fault);
}

static void stream_progressed(void *state) {
    bulk *work = state;
    for (km_span message; has_room(work) && km_grpc_call_peek(work->grpc, &message);) {
        size_t count = 0;
        if (work->message_offset == 0)
            work->fault = count_calls(message, &count);
        if (!take_calls(work, message))
            break;
        work->message_offset = 0;
        km_grpc_call_pop(work->grpc);
    }
    send_results(work);

    bool ended = km_grpc_call_requests_ended(work->grpc);
    if (work->fault.code == KM_OK && !ended && km_grpc_call_draining(work->grpc))
        work->fault = km_fail(KM_UNAVAILABLE, "the coordinator is shutting down; calls without a result did not run");
    if (!work->running && (ended || work->fault.code != KM_OK))
        finish(work, work->fault);
}

// A fault found here ends the call when it first progresses, which is at once.
static bulk *open_bulk(km_grpc_call *grpc, const km_grpc_request *request) {
    const km_grpc_services *services = request->context;
    bulk *work = KM_NEW(bulk);
    work->grpc = grpc;
    km_grpc_call_set_state(grpc, work);
    work->submitter = services->submitter;
    work->fault = km_grpc_read_caller(request, &work->caller);
    if (request->metadata[KM_METADATA_IDEMPOTENCY_ID].len > 0)
        work->fault =
            km_fail(KM_INVALID, "in Batch and Stream each call has its own idempotency_id; drop the metadata");
    return work;
}

static void batch_started(km_grpc_call *grpc, const km_grpc_request *request) {
    bulk *work = open_bulk(grpc, request);
    size_t count = 0;
    if (work->fault.code == KM_OK)
        work->fault = count_calls(request->message, &count);
    work->is_batch = true;
    work->slots = km_alloc(count + 1, sizeof(slot));
    km_grpc_call_keep(grpc);
}

static void stream_started(km_grpc_call *grpc, const km_grpc_request *request) {
    open_bulk(grpc, request);
}

static void cancelled(void *state) {
    bulk *work = state;
    for (item *it = work->running; it; it = it->next)
        km_submitter_cancel(&it->call);
    finish(work, KM_SUCCESS);
}

const km_grpc_handler km_grpc_batch = {.max_message_bytes = KM_MAX_FRAME_BYTES,
                                       .started = batch_started,
                                       .progressed = batch_progressed,
                                       .cancelled = cancelled};
const km_grpc_handler km_grpc_stream = {.max_message_bytes = KM_MAX_FRAME_BYTES,
                                        .streams_requests = true,
                                        .started = stream_started,
                                        .progressed = stream_progressed,
                                        .cancelled = cancelled};
