// Runs the pipeline calls that a front needs for one request of its own protocol. It knows no wire format.
//
// A sequence is a chain of steps, all on the front's thread. A step that succeeds has either answered the request and
// called km_sequence_end, or arranged the next step with one of the functions that take `next`. From then on it
// must not touch the sequence, because `next` may already have run and ended it. A step that fails has done neither,
// and its failure goes to the front's `failed` hook.
//
// The pipeline may finish a call before it returns, so steps can nest on the stack. A chain whose length the client
// chooses should yield from time to time.
#pragma once

#include <event2/event.h>

#include "common/formats/protobuf.h"
#include "common/protocol/data_message.h"
#include "coordinator/pipeline/submitter.h"

typedef struct km_sequence km_sequence;
// `outcome` is that of what the previous step arranged. `response` is NULL except after a single call that
// succeeded and after km_sequence_query_state; it lies in the sequence's arena.
typedef KM_RESULT km_sequence_step(km_sequence *sequence, const km_status *outcome, const void *response);

// What all the sequences of one front share on one thread. The front sets the first group of fields, and frees
// `scratch`.
typedef struct {
    struct event_base *base;
    km_submitter *submitter;
    atomic_size_t *charged_bytes; // The sum over the front's large open sequences, on all threads.
    size_t max_charged_bytes;
    size_t memory_limit_bytes; // The process's, or 0.
    // A step has failed, or the sequence was cancelled (KM_CANCELLED). No call is in flight. The front answers if it
    // still can, and either ends the sequence or arranges another step.
    void (*failed)(km_sequence *sequence, const km_status *status);

    km_buffer scratch; // Any step may use it, and leaves it empty.
} km_sequence_context;

// One call of a batch. The front sets the first two fields.
typedef struct {
    const km_method *method; // NULL skips the item, and leaves its result as the front set it.
    km_span request;         // Encoded.

    // The result, in the sequence's arena.
    km_code code;
    const char *message; // If it failed.
    km_span response;    // Encoded, if it succeeded.

    // The sequence's own.
    bool in_flight;
    km_sequence *sequence;
    km_call call;
} km_batch_item;

// Independent operations on data, which run side by side. The front sets the first group of fields.
typedef struct {
    km_batch_item *items;
    size_t count;
    bool lenient, in_batch; // As in km_call.
    // Whether a failure is only that item's result. Any other failure stops the batch. NULL means that all do.
    bool (*fails_alone)(const km_call *call, km_code code);

    // The sequence's own.
    size_t submitted, in_flight, in_flight_bytes;
    const km_status *failure;
    bool submitting;
} km_batch;

// A front embeds one in each connection's state, zeroed, and uses it for one request after another. The front keeps
// it alive until the open request has ended, even if the connection closes first.
struct km_sequence {
    km_sequence_context *context;
    km_caller *caller; // The front updates and frees it.
    km_arena arena;    // Holds everything that belongs to the open request.
    size_t changes;    // How many changes km_sequence_call has ever made, or may have made.
    // That of the latest single call that is done. A front may clear it.
    const km_method *last_method;

    // The sequence's own.
    size_t charged_bytes;
    bool cancelled;
    km_sequence_step *next;
    km_batch *batch; // While one is running.
    km_call call;
};

// These always succeed. They return a status so that a step can end with `return km_sequence_call(...)`.

// Calls any method with a protobuf-c message, then runs `next` with the decoded response. It copies the request and
// the idempotency id, which may be empty.
KM_RESULT km_sequence_call(km_sequence *sequence, km_method_id method, const void *request, km_span idempotency_id,
                           km_sequence_step *next);
// The same for an operation on data, without protobuf-c. `next` gets a km_data_response.
KM_RESULT km_sequence_call_operation(km_sequence *sequence, km_method_id method, const km_data_request *request,
                                     km_sequence_step *next);
// The same for any method with an encoded request. It borrows the request and the idempotency id until `next` runs,
// which gets a km_span with the encoded response. Those bytes last only until `next` returns.
KM_RESULT km_sequence_call_encoded(km_sequence *sequence, const km_method *method, km_span request,
                                   km_span idempotency_id, uint32_t timeout_ms, km_sequence_step *next);
// Runs the items, a bounded number at a time, then runs `next` with the failure that stopped the batch, if any. The
// batch must last until then, and may be run again afterwards.
KM_RESULT km_sequence_call_batch(km_sequence *sequence, km_batch *batch, km_sequence_step *next);
// Runs `next` with a km_state_query that has been answered.
KM_RESULT km_sequence_query_state(km_sequence *sequence, km_sequence_step *next);
// Runs `next` after the loop has served others.
KM_RESULT km_sequence_yield(km_sequence *sequence, km_sequence_step *next);
// Runs `next` when km_sequence_resume gives it an outcome. That must happen even if the sequence is cancelled.
KM_RESULT km_sequence_suspend(km_sequence *sequence, km_sequence_step *next);
void km_sequence_resume(km_sequence *sequence, const km_status *outcome);

// Counts the arena's present size against the front's memory limit. Fails with KM_BUSY if this request is large and
// the others already exceed the limit, or if it has grown by megabytes and the process is near its own limit. Call it
// after each allocation whose size the client chose.
KM_RESULT km_sequence_charge_arena(km_sequence *sequence);
// The same for an arena that is about to grow by so much.
KM_RESULT km_sequence_charge_ahead(km_sequence *sequence, size_t more_bytes);
// Whether the front's large requests together hold less than a quarter of its memory limit.
bool km_sequence_has_ample_room(const km_sequence *sequence);
// The client has gone while a request is open. Operations on data are cancelled; any other call runs to its end, since
// it may be a change. When nothing is in flight any more, the `failed` hook runs in place of the next step.
void km_sequence_cancel(km_sequence *sequence);
// The request is over: wipes and frees the arena, and makes the sequence ready for the next request.
void km_sequence_end(km_sequence *sequence);
