// A worker as `kmsctl cluster status` shows it.
#pragma once

#include "coordinator/dispatch/worker.h"

// The worker must be a member of a pool. All that the result refers to is in the arena, so it may outlive the worker.
Pb__WorkerStatus *km_worker_describe(const km_worker *worker, km_arena *arena);
