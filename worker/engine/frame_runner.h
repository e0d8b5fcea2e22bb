// Turns a Work frame into its Done frame. Each thread has one runner, and with it its own keys and contexts, so nothing
// here takes a lock. It trusts no byte of the frame.
#pragma once

#include "worker/operations/workspace.h"

typedef struct {
    km_buffer reply;
    km_workspace workspace;
} km_frame_runner;

km_frame_runner *km_frame_runner_new(const km_backend_instance *instance, unsigned thread_index, size_t cache_bytes)
    __attribute__((returns_nonnull));
void km_frame_runner_free(km_frame_runner **runner);

// Gives a whole ToCoordinator message, which lasts until km_frame_runner_finish. A job that fails gets its own outcome;
// only a frame that cannot be read at all is an error.
KM_RESULT km_frame_runner_run(km_frame_runner *runner, km_keyring *keyring, km_span work, km_span *reply);
// Wipes the reply.
void km_frame_runner_finish(km_frame_runner *runner);
// Wipes the keys that were last used before this time, and gives back memory that large frames took.
void km_frame_runner_sweep(km_frame_runner *runner, int64_t used_before_us);

// Appends the ToCoordinator message that answers every job of the frame with this failure.
KM_RESULT km_work_refuse(km_span work, const km_status *failure, km_buffer *out);
// A frame of KM_COST_GENERATION may take seconds, and so must stay off the threads that serve data.
km_cost_class km_work_class(km_span work);
