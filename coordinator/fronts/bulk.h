// The calls of a Batch or a Stream, for any front that serves those methods. They reach the pipeline through a window,
// so that one client's bulk work neither fills the queues nor makes results faster than it reads them.
//
// All of it runs on the front's thread.
#pragma once

#include "common/base/buffer.h"
#include "coordinator/pipeline/submitter.h"

typedef struct km_bulk km_bulk;

typedef struct {
    // A call is done, perhaps inside km_bulk_take_calls. The front may free the bulk here only if it is not inside that
    // function, and nothing is running.
    void (*progressed)(km_bulk *bulk);
    // Optional. A failure is the next call's result, and the call does not run.
    KM_RESULT (*admit)(km_bulk *bulk, const km_method *method);
    // Optional. Whether no call should start now, as when the client has much to read.
    bool (*is_backlogged)(const km_bulk *bulk);
    // Optional. A result with a response of this size is about to join `results`, which a stream may send and empty.
    void (*adding_result)(km_bulk *bulk, size_t response_bytes);
} km_bulk_hooks;

// A front embeds it, zeroed, and sets the first group of fields. It must last as long as anything is running.
struct km_bulk {
    const km_bulk_hooks *hooks;
    km_submitter *submitter;
    km_caller *caller;   // Borrowed.
    int64_t deadline_us; // Of all calls together, by km_now_us. 0 for none.

    km_status fault;              // Once set, no more calls are taken, and it is the outcome of the whole.
    km_buffer results;            // A frame, in the order in which the calls ended.
    struct km_bulk_item *running; // NULL if no call is.
    size_t window_bytes;          // What the running calls hold, and their results may need.
    size_t message_offset;        // Of the next call in the message at hand.
    bool served;                  // Some call succeeded.
    bool abandoned;

    // The bulk's own.
    size_t taken;               // Calls, over all messages.
    struct km_bulk_slot *slots; // Only for a batch: where each call's result lies.
};

// Checks a BatchRequest or StreamRequest, and counts its calls.
KM_RESULT km_bulk_count_calls(km_span message, size_t *out);
// Makes it a batch of the calls in this BatchRequest. Without this it is a stream.
KM_RESULT km_bulk_begin_batch(km_bulk *bulk, km_span message);
bool km_bulk_has_room(const km_bulk *bulk);
// Submits calls while there is room, and copies what it needs of them. True when the message has no more.
bool km_bulk_take_calls(km_bulk *bulk, km_span message);
// Once all calls are done: moves the results into a BatchResponse, which it appends.
void km_bulk_end_batch(km_bulk *bulk, km_buffer *response);
// Nobody waits for the results any more. `progressed` still runs, later, for each call that is running.
void km_bulk_abandon(km_bulk *bulk);
void km_bulk_free(km_bulk *bulk);
