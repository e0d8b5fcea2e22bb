// The one path of every call: authenticate, limit, authorize, resolve the key, dispatch. It runs on the main thread's
// loop. Fronts reach it through submitter.h.
#pragma once

#include "coordinator/call/call.h"

typedef struct km_pipeline km_pipeline;

// Sets up the call's job and starts its time. It touches nothing but the call, so any thread may run it.
void km_pipeline_prepare(km_call *call, int64_t now_us);
// Takes a prepared call over until it is done. The keys of calls that enter in a row are looked up together, so some go
// on only when that burst is ended. End it before returning to the loop.
void km_pipeline_enter(km_pipeline *pipeline, km_call *call);
void km_pipeline_end_burst(km_pipeline *pipeline);
