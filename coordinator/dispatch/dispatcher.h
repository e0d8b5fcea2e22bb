// Queues jobs, and sends them in frames to whichever capable worker has room.
#pragma once

#include "coordinator/loop/job.h"
#include "coordinator/loop/loop.h"

typedef struct km_dispatcher km_dispatcher;
// The workers of one backend and group, and the jobs that wait for them.
typedef struct km_pool km_pool;

// Pools last as long as the dispatcher. This one makes the pool if it is new.
km_pool *km_dispatcher_pool(km_dispatcher *dispatcher, const char *backend, const char *group);
// NULL if no worker or key has ever named it.
km_pool *km_dispatcher_find_pool(km_dispatcher *dispatcher, const char *backend, const char *group);

// The pool after this one, or the first for NULL. NULL after the last.
const km_pool *km_dispatcher_next_pool(const km_dispatcher *dispatcher, const km_pool *pool);

typedef struct {
    const char *backend, *group;
    size_t usable; // Workers that take work.
    bool had_workers;
} km_pool_state;

km_pool_state km_pool_describe(const km_pool *pool);
// KM_OK if it has a usable worker, and otherwise what is wrong with its workers.
KM_RESULT km_pool_check(const km_pool *pool);

// Takes the job over, unless the pool has no worker or the job would wait longer than max_wait_us.
KM_RESULT km_pool_submit(km_pool *pool, uintptr_t owner, km_job *job, int64_t max_wait_us);
// The same for one worker of the pool.
KM_RESULT km_pool_submit_to(km_pool *pool, const char *worker_id, km_job *job);
// The refusal for a backend and group that no worker serves.
KM_RESULT km_no_worker(const char *backend, const char *group);
