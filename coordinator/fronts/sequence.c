#include "coordinator/fronts/sequence.h"

#include "common/base/clock.h"
#include "common/system/process.h"

#define KEPT_SCRATCH_BYTES KM_KIB(64)
#define SMALL_REQUEST_BYTES KM_KIB(16)
#define HUGE_REQUEST_BYTES KM_MIB(1)

// Enough to fill frames, and few enough that one batch does not fill its principal's queue.
enum { WINDOW_ITEMS = 512, WINDOW_BYTES = 8 << 20 };

static const km_status succeeded = {.code = KM_OK};

static void run_next_step(km_sequence *sequence, const km_status *outcome, const void *response) {
    km_status status = sequence->cancelled ? km_fail(KM_CANCELLED, "the client has gone")
                                           : sequence->next(sequence, outcome, response);
    if (status.code != KM_OK)
        sequence->context->failed(sequence, &status);
}

// ---- One call

static void on_call_done(km_call *call, const km_status *status, km_span encoded) {
    km_sequence *sequence = KM_CONTAINER(call, km_sequence, call);
    const km_method *method = sequence->last_method = call->method;
    call->method = NULL; // This tells km_sequence_cancel that the call is no longer in flight.
    if (method->kind == KM_KIND_CHANGE && status->code != KM_UNAUTHENTICATED)
        sequence->changes++;

    void *response = NULL;
    km_status outcome =
        status->code == KM_OK ? km_unpack(method->response, encoded, &sequence->arena, &response) : *status;
    run_next_step(sequence, &outcome, response);
}

km_status km_sequence_call(km_sequence *sequence, km_method_id method, const void *request, km_span idempotency_id,
                           km_sequence_step *next) {
    km_buffer *scratch = &sequence->context->scratch;
    km_pack(request, scratch);
    sequence->call = (km_call){
        .method = &km_methods[method],
        .caller = sequence->caller,
        .request = km_arena_copy(&sequence->arena, km_buffer_span(scratch)),
        .idempotency_id = km_arena_copy(&sequence->arena, idempotency_id),
        .done = on_call_done,
    };
    km_buffer_clear(scratch, KEPT_SCRATCH_BYTES);

    sequence->next = next;
    km_submitter_submit(sequence->context->submitter, &sequence->call);
    return KM_SUCCESS;
}

static void on_operation_done(km_call *call, const km_status *status, km_span encoded) {
    km_sequence *sequence = KM_CONTAINER(call, km_sequence, call);
    sequence->last_method = call->method;
    call->method = NULL;
    if (status->code != KM_OK) {
        run_next_step(sequence, status, NULL);
        return;
    }

    km_data_response *response = KM_ARENA_NEW(&sequence->arena, km_data_response, 1);
    km_status outcome = km_data_response_decode(km_arena_copy(&sequence->arena, encoded), response);
    run_next_step(sequence, &outcome, response);
}

km_status km_sequence_call_operation(km_sequence *sequence, km_method_id method, const km_data_request *request,
                                     km_sequence_step *next) {
    sequence->call = (km_call){.method = &km_methods[method],
                               .caller = sequence->caller,
                               .request = km_data_request_encode_in(request, &sequence->arena),
                               .done = on_operation_done};
    sequence->next = next;
    km_submitter_submit(sequence->context->submitter, &sequence->call);
    return KM_SUCCESS;
}

static void on_encoded_call_done(km_call *call, const km_status *status, km_span encoded) {
    km_sequence *sequence = KM_CONTAINER(call, km_sequence, call);
    sequence->last_method = call->method;
    call->method = NULL;
    run_next_step(sequence, status, status->code == KM_OK ? &encoded : NULL);
}

km_status km_sequence_call_encoded(km_sequence *sequence, const km_method *method, km_span request,
                                   km_span idempotency_id, uint32_t timeout_ms, km_sequence_step *next) {
    sequence->call = (km_call){.method = method,
                               .caller = sequence->caller,
                               .request = request,
                               .idempotency_id = idempotency_id,
                               .timeout_ms = timeout_ms,
                               .done = on_encoded_call_done};
    sequence->next = next;
    km_submitter_submit(sequence->context->submitter, &sequence->call);
    return KM_SUCCESS;
}

// ---- A batch

static void submit_items(km_sequence *sequence);

static void stop_batch(km_sequence *sequence, const km_status *why) {
    if (!sequence->batch->failure)
        sequence->batch->failure = memcpy(KM_ARENA_NEW(&sequence->arena, km_status, 1), why, sizeof *why);
}

// A batch that was let in may double, as it does when its results are the size of its requests. Signatures can be many
// times that size, and have to ask for room again.
static void charge_results(km_sequence *sequence) {
    if (sequence->arena.used_bytes <= 2 * (sequence->charged_bytes + SMALL_REQUEST_BYTES))
        return;
    km_status room = km_sequence_charge_arena(sequence);
    if (room.code != KM_OK && sequence->batch->submitted < sequence->batch->count)
        stop_batch(sequence, &room);
}

static void on_item_done(km_call *call, const km_status *status, km_span response) {
    km_batch_item *item = KM_CONTAINER(call, km_batch_item, call);
    km_sequence *sequence = item->sequence;
    km_batch *batch = sequence->batch;
    item->in_flight = false;
    batch->in_flight--;
    batch->in_flight_bytes -= item->request.len;

    item->code = status->code;
    if (status->code == KM_OK) {
        item->response = km_arena_copy(&sequence->arena, response);
        charge_results(sequence);
    } else {
        item->message = km_arena_text(&sequence->arena, km_span_of(status->message));
        bool fails_alone = batch->fails_alone && batch->fails_alone(call, status->code);
        if (!fails_alone)
            stop_batch(sequence, status);
    }
    submit_items(sequence);
}

static void submit_item(km_sequence *sequence, km_batch_item *item, int64_t now_us) {
    km_batch *batch = sequence->batch;
    item->call = (km_call){.method = item->method,
                           .caller = sequence->caller,
                           .request = item->request,
                           .lenient = batch->lenient,
                           .in_batch = batch->in_batch,
                           .done = on_item_done};
    item->sequence = sequence;
    item->in_flight = true;
    batch->in_flight++;
    batch->in_flight_bytes += item->request.len;
    km_submitter_submit_in_burst(sequence->context->submitter, &item->call, now_us);
}

static bool can_submit_item(const km_sequence *sequence) {
    const km_batch *batch = sequence->batch;
    bool has_room = batch->in_flight < WINDOW_ITEMS && batch->in_flight_bytes < WINDOW_BYTES;
    return batch->submitted < batch->count && has_room && !batch->failure && !sequence->cancelled;
}

// An item may be done while it is being submitted; `submitting` turns that recursion into this loop.
static void submit_items(km_sequence *sequence) {
    km_batch *batch = sequence->batch;
    if (batch->submitting)
        return;

    batch->submitting = true;
    while (can_submit_item(sequence)) {
        for (int64_t now_us = km_now_us(); can_submit_item(sequence);) {
            km_batch_item *item = &batch->items[batch->submitted++];
            if (item->method)
                submit_item(sequence, item, now_us);
        }
        km_submitter_end_burst(sequence->context->submitter);
    }
    batch->submitting = false;

    if (batch->in_flight == 0) {
        sequence->batch = NULL;
        run_next_step(sequence, batch->failure ? batch->failure : &succeeded, NULL);
    }
}

km_status km_sequence_call_batch(km_sequence *sequence, km_batch *batch, km_sequence_step *next) {
    batch->submitted = 0;
    batch->failure = NULL;
    sequence->batch = batch;
    sequence->next = next;
    submit_items(sequence);
    return KM_SUCCESS;
}

// ---- The coordinator's state

typedef struct {
    km_state_query query;
    km_sequence *sequence;
} sequence_query;

static void on_state(km_state_query *query) {
    run_next_step(KM_CONTAINER(query, sequence_query, query)->sequence, &succeeded, query);
}

km_status km_sequence_query_state(km_sequence *sequence, km_sequence_step *next) {
    sequence_query *asking = KM_ARENA_NEW(&sequence->arena, sequence_query, 1);
    *asking = (sequence_query){.query.answered = on_state, .sequence = sequence};
    sequence->next = next;
    km_submitter_query_state(sequence->context->submitter, &asking->query);
    return KM_SUCCESS;
}

// ---- Waiting

static void on_yielded(evutil_socket_t fd, short what, void *sequence) {
    (void)fd;
    (void)what;
    run_next_step(sequence, &succeeded, NULL);
}

km_status km_sequence_yield(km_sequence *sequence, km_sequence_step *next) {
    sequence->next = next;
    // libevent would run a zero timeout in the same iteration, before it looks at the sockets again.
    const struct timeval soon = {.tv_usec = 1};
    if (event_base_once(sequence->context->base, -1, EV_TIMEOUT, on_yielded, sequence, &soon) != 0)
        km_panic("out of memory");
    return KM_SUCCESS;
}

km_status km_sequence_suspend(km_sequence *sequence, km_sequence_step *next) {
    sequence->next = next;
    return KM_SUCCESS;
}

void km_sequence_resume(km_sequence *sequence, const km_status *outcome) {
    run_next_step(sequence, outcome, NULL);
}

// ---- Memory, and the end of a request

// One request may pass the front's bound by any size that it can have, so a huge one asks the kernel how things stand.
// Its results will take as much again. The last quarter is left to the buffers of the ports and of the kernel's
// sockets.
static bool is_short_of_memory(const km_sequence_context *context, size_t added_bytes) {
    size_t limit = context->memory_limit_bytes;
    return added_bytes >= HUGE_REQUEST_BYTES && limit > 0 &&
           km_process_resident_bytes() + 2 * added_bytes > limit - limit / 4;
}

// Small requests are not counted, so that threads do not contend for the sum. The limit on connections bounds them.
km_status km_sequence_charge_ahead(km_sequence *sequence, size_t more_bytes) {
    size_t before = sequence->charged_bytes, now = sequence->arena.used_bytes + more_bytes;
    sequence->charged_bytes = now > SMALL_REQUEST_BYTES ? now : 0;
    if (before == 0 && sequence->charged_bytes == 0)
        return KM_SUCCESS;
    size_t others = atomic_fetch_add(sequence->context->charged_bytes, sequence->charged_bytes - before) - before;
    bool is_over_bound = sequence->charged_bytes > 0 && others > sequence->context->max_charged_bytes;
    // What the arena has gained is resident already. Before more is added it is the same data in another form, such as
    // JSON's unescaped strings, and has no results of its own.
    size_t gained_bytes = sequence->arena.used_bytes - KM_MIN(before, sequence->arena.used_bytes);
    if (is_over_bound || is_short_of_memory(sequence->context, KM_MAX(gained_bytes, more_bytes)))
        return km_fail(KM_BUSY, "the server holds too many large requests; try again shortly");
    return KM_SUCCESS;
}

km_status km_sequence_charge_arena(km_sequence *sequence) {
    return km_sequence_charge_ahead(sequence, 0);
}

bool km_sequence_has_ample_room(const km_sequence *sequence) {
    return *sequence->context->charged_bytes < sequence->context->max_charged_bytes / 4;
}

void km_sequence_cancel(km_sequence *sequence) {
    sequence->cancelled = true;
    if (sequence->call.method && sequence->call.method->kind == KM_KIND_DATA)
        km_submitter_cancel(&sequence->call);

    km_batch *batch = sequence->batch;
    for (size_t i = 0; batch && i < batch->submitted; i++)
        if (batch->items[i].in_flight)
            km_submitter_cancel(&batch->items[i].call);
}

void km_sequence_end(km_sequence *sequence) {
    km_arena_free(&sequence->arena);
    if (sequence->charged_bytes > 0)
        *sequence->context->charged_bytes -= sequence->charged_bytes;
    sequence->charged_bytes = 0;
    sequence->cancelled = false;
}
