// Batch and Stream: many calls in one gRPC call.
#include "coordinator/fronts/bulk.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "coordinator/fronts/grpc/services.h"

enum { STREAM_MESSAGE_BYTES = 1 << 20 }; // Well below the 4 MiB that gRPC clients take by default.

// It is freed once the gRPC call is finished and nothing is running. Either may come first.
typedef struct {
    km_bulk bulk;
    km_grpc_call *grpc; // NULL once it is finished.
} bulk_call;

static void free_if_unused(bulk_call *work) {
    if (work->grpc || work->bulk.running)
        return;
    km_caller_free(&work->bulk.caller);
    km_bulk_free(&work->bulk);
    free(work);
}

static void finish(bulk_call *work, km_status status) {
    km_bulk_abandon(&work->bulk);
    km_grpc_call_finish(work->grpc, &status);
    work->grpc = NULL;
    free_if_unused(work);
}

static void send_results(bulk_call *work) {
    if (work->bulk.results.len > 0)
        km_grpc_call_send(work->grpc, km_buffer_span(&work->bulk.results));
    km_buffer_free(&work->bulk.results);
    km_grpc_call_set_held_bytes(work->grpc, 0);
}

// ---- The bulk's hooks

static void on_call_done(km_bulk *bulk) {
    bulk_call *work = KM_CONTAINER(bulk, bulk_call, bulk);
    if (!work->grpc) {
        free_if_unused(work);
        return;
    }
    km_grpc_call_set_held_bytes(work->grpc, bulk->results.len);
    if (bulk->served)
        km_grpc_call_keep(work->grpc);
    km_grpc_call_wake(work->grpc);
}

static bool is_backlogged(const km_bulk *bulk) {
    return km_grpc_call_backlog(KM_CONTAINER(bulk, bulk_call, bulk)->grpc) >= STREAM_MESSAGE_BYTES;
}

static void send_if_full(km_bulk *bulk, size_t response_bytes) {
    if (bulk->results.len + response_bytes > STREAM_MESSAGE_BYTES)
        send_results(KM_CONTAINER(bulk, bulk_call, bulk));
}

// A stream keeps the credentials that it began with, and may outlast the certificate among them.
static KM_RESULT admit_call(km_bulk *bulk, const km_method *method) {
    if (method->id == KM_METHOD_LOGIN &&
        km_grpc_call_certificate_has_expired(KM_CONTAINER(bulk, bulk_call, bulk)->grpc))
        return km_fail(KM_UNAUTHENTICATED, "the connection's client certificate has expired; connect again with a "
                                           "renewed one, and log in there");
    return KM_SUCCESS;
}

static const km_bulk_hooks batch_hooks = {.progressed = on_call_done, .admit = admit_call};
static const km_bulk_hooks stream_hooks = {
    .progressed = on_call_done, .admit = admit_call, .is_backlogged = is_backlogged, .adding_result = send_if_full};

// ---- The gRPC call's events

static void batch_progressed(void *state) {
    bulk_call *work = state;
    km_bulk *bulk = &work->bulk;
    km_span message = {0};
    km_grpc_call_peek(work->grpc, &message);
    km_bulk_take_calls(bulk, message);
    km_grpc_call_set_held_bytes(work->grpc, bulk->results.len);
    if (bulk->running)
        return;

    if (bulk->fault.code == KM_OK) {
        KM_AUTO(km_buffer) response = {0};
        km_bulk_end_batch(bulk, &response);
        km_grpc_call_send(work->grpc, km_buffer_span(&response));
    }
    finish(work, bulk->fault);
}

static void stream_progressed(void *state) {
    bulk_call *work = state;
    km_bulk *bulk = &work->bulk;
    for (km_span message; km_bulk_has_room(bulk) && km_grpc_call_peek(work->grpc, &message);) {
        size_t count = 0;
        if (bulk->message_offset == 0)
            bulk->fault = km_bulk_count_calls(message, &count);
        if (!km_bulk_take_calls(bulk, message))
            break;
        bulk->message_offset = 0;
        km_grpc_call_pop(work->grpc);
    }
    send_results(work);

    bool ended = km_grpc_call_requests_ended(work->grpc);
    if (bulk->fault.code == KM_OK && !ended && km_grpc_call_draining(work->grpc))
        bulk->fault = km_fail(KM_UNAVAILABLE, "the coordinator is shutting down; calls without a result did not run");
    if (!bulk->running && (ended || bulk->fault.code != KM_OK))
        finish(work, bulk->fault);
}

// A fault found here ends the call when it first progresses, which is at once.
static km_bulk *open_bulk(km_grpc_call *grpc, const km_grpc_request *request, const km_bulk_hooks *hooks) {
    const km_grpc_services *services = request->context;
    bulk_call *work = KM_NEW(bulk_call);
    work->grpc = grpc;
    km_grpc_call_set_state(grpc, work);

    km_bulk *bulk = &work->bulk;
    bulk->hooks = hooks;
    bulk->submitter = services->submitter;
    int64_t timeout_ms = km_grpc_call_timeout_ms(grpc);
    bulk->deadline_us = timeout_ms > 0 ? km_now_us() + timeout_ms * KM_US_PER_MS : 0;
    bulk->fault = km_grpc_read_caller(request, &bulk->caller);
    if (request->metadata[KM_METADATA_IDEMPOTENCY_ID].len > 0)
        bulk->fault =
            km_fail(KM_INVALID, "in Batch and Stream each call has its own idempotency_id; drop the metadata");
    return bulk;
}

static void batch_started(km_grpc_call *grpc, const km_grpc_request *request) {
    km_bulk *bulk = open_bulk(grpc, request, &batch_hooks);
    if (bulk->fault.code == KM_OK)
        bulk->fault = km_bulk_begin_batch(bulk, request->message);
    km_grpc_call_keep(grpc);
}

static void stream_started(km_grpc_call *grpc, const km_grpc_request *request) {
    open_bulk(grpc, request, &stream_hooks);
}

static void cancelled(void *state) {
    finish(state, KM_SUCCESS);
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
