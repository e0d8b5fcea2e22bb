// A pool is the workers of one backend and group, and the jobs that wait for them. Use it on the loop's thread only.
#pragma once

#include "coordinator/loop/job.h"

typedef struct km_pool km_pool;

typedef struct {
    const char *backend, *group;
    size_t usable; // Workers that take work.
    bool had_workers;
} km_pool_state;

km_pool_state km_pool_describe(const km_pool *pool);
// KM_OK if it has a usable worker, and otherwise what is wrong with its workers.
KM_RESULT km_pool_check(const km_pool *pool);
// Whether a member has announced the capability, or one that had is expected back.
bool km_pool_knows(const km_pool *pool, km_capability capability);

// Queues the job for a worker that has announced its capability, or for any worker if no member has. It refuses if no
// such worker is usable, or if the job would wait longer than max_wait_us. On success the job's `finished` runs exactly
// once, and never from within this function. On failure it does not run.
KM_RESULT km_pool_submit(km_pool *pool, uintptr_t owner, km_job *job, int64_t max_wait_us);
// The same for one worker of the pool, whatever it has announced. The job is not tried on any other.
KM_RESULT km_pool_submit_to(km_pool *pool, const char *worker_id, km_job *job);
// The refusal for a backend and group that no worker serves.
KM_RESULT km_no_worker(const char *backend, const char *group);
