// The one path of every call: authenticate, limit, authorize, resolve the key, dispatch. A front turns its wire format
// into an encoded keymill.v1 request, submits it, and turns the encoded response back. All on the loop's thread.
#pragma once

#include "coordinator/call/call.h"

typedef struct km_pipeline km_pipeline;

// Takes the call over until its `done` runs.
void km_pipeline_submit(km_pipeline *pipeline, km_call *call);
// The same for each of many calls, with km_now_us read once. Their keys are looked up together, so some calls go on
// only when the burst is ended. End it before returning to the loop.
void km_pipeline_submit_in_burst(km_pipeline *pipeline, km_call *call, int64_t now_us);
void km_pipeline_end_burst(km_pipeline *pipeline);
// In place of submitting, for a call that the front has no room for. It is counted and audited, and `done` runs.
void km_pipeline_reject(km_pipeline *pipeline, km_call *call, km_status why);
// Nobody waits for the answer any more. `done` still runs, later, and with KM_CANCELLED if the work had not begun.
void km_pipeline_cancel(km_call *call);

// Unix seconds by the database's clock. Tokens expire by it, whatever this machine's clock says.
int64_t km_pipeline_time(const km_pipeline *pipeline);
// Hex. Empty until the database has been read.
const char *km_pipeline_cluster_id(const km_pipeline *pipeline);
