// What a front submits its calls through. A front turns its wire format into an encoded keymill.v1 request, submits it,
// and turns the encoded response back.
//
// Each front thread has one submitter, and uses it only on that thread. If that is the pipeline's own thread, the
// pipeline is called directly. Otherwise the calls of one turn of the loop cross to it together, and their results come
// back the same way.
#pragma once

#include "common/base/limits.h"
#include "common/net/loop/loop.h"
#include "coordinator/pipeline/readiness.h"

typedef struct km_submitter km_submitter;

// `loop` is the front thread's. A submitter lasts until the process ends.
km_submitter *km_submitter_open(km_pipeline *pipeline, km_loop *loop) __attribute__((returns_nonnull));

// Takes the call over until its `done` runs.
void km_submitter_submit(km_submitter *submitter, km_call *call);
// The same for each of many calls, with km_now_us read once. Their keys are looked up together, so some calls go on
// only when the burst is ended. End it before returning to the loop.
void km_submitter_submit_in_burst(km_submitter *submitter, km_call *call, int64_t now_us);
void km_submitter_end_burst(km_submitter *submitter);
// Nobody waits for the answer any more. `done` still runs, later, and with KM_CANCELLED if the work had not begun.
void km_submitter_cancel(km_call *call);
// Whether calls or their results are on their way between the two threads, or in the pipeline after having crossed.
bool km_submitter_is_waiting(const km_submitter *submitter);

// Unix seconds by the database's clock. Tokens expire by it, whatever this machine's clock says.
int64_t km_submitter_time(const km_submitter *submitter);
// See km_watcher_has_root_namespace.
bool km_submitter_has_root_namespace(const km_submitter *submitter);

// A question about the coordinator's state, which only the pipeline's thread can answer. Embed it, and set `answered`.
typedef struct km_state_query km_state_query;
struct km_state_query {
    // Runs exactly once, on the thread that asked, perhaps inside km_submitter_query_state.
    void (*answered)(km_state_query *query);
    km_readiness readiness;
    char cluster_id[2 * KM_ID_BYTES + 1]; // Hex. Empty until the database has been read.

    // The submitter's own.
    km_submitter *submitter;
    km_post post;
};
void km_submitter_query_state(km_submitter *submitter, km_state_query *query);

// For the pipeline, on its thread: sends back the result of a call that crossed over.
void km_submitter_return(km_call *call, const km_status *status, km_span response);
