// What becomes of the jobs at a worker: each is finished with its outcome, or is tried again on another worker.
#pragma once

#include "coordinator/dispatch/worker.h"

// Finishes the jobs of a Done message. An error means that the worker has broken the protocol.
KM_RESULT km_outcomes_take_done(km_worker *worker, km_span done);
// Takes the worker out of its pool, and has its jobs tried elsewhere.
void km_outcomes_lose_worker(km_worker *worker);
