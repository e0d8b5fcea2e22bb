// What the other files of this folder see of a pool.
#pragma once

#include "common/net/loop/loop.h"
#include "coordinator/dispatch/worker.h"
#include "coordinator/loop/fair_queue.h"

// The km_job.refused_by of a job that is addressed to one worker: it leaves no other worker to try.
#define KM_REFUSED_BY_ALL UINT64_MAX

// The waiting jobs of one cost class.
typedef struct {
    km_fair_queue queue;
    km_job_list retries; // These go before the queue, each in a frame of its own.
    uint64_t cost_in_flight_ns;
    uintptr_t last_owner;
    int64_t shared_until_us; // Until then it counts as having several owners.

    // The estimated work that the pool does in a unit of time, as measured while jobs were waiting.
    double speed;
    uint64_t cost_done_ns; // Since the last tick.
    bool had_backlog;      // At the last tick.
} km_backlog;

struct km_pool {
    km_pool *next;
    km_loop *loop;
    km_timer *flush; // Sends whatever can be sent. All pools share it.
    char *backend, *group;
    bool had_workers;
    km_worker *workers; // A ring, which is rotated so that equally busy workers take turns.
    size_t usable;
    int64_t no_workers_since_us; // It counts only while `usable` is 0.
    uint64_t retried;

    // A capability is in at most one of these sets. One that is in none is left to any worker to refuse.
    km_capability_set available;   // A usable worker has it.
    km_capability_set awaited;     // Its last usable worker has just gone. Its jobs wait for a replacement.
    km_capability_set unavailable; // Only members that are not usable have it. Its jobs are refused.
    int64_t awaited_until_us;      // One time for the whole set, so a further loss prolongs every wait.

    km_backlog backlogs[KM_COST_CLASSES];
};

km_pool *km_pool_new(km_loop *loop, km_timer *flush, const char *backend, const char *group);
void km_pool_add(km_pool *pool, km_worker *worker);
// Leaves the worker's jobs with it. km_outcomes_lose_worker does both.
void km_pool_remove(km_pool *pool, km_worker *worker);
// Call it when km_worker_usable may have changed for a member. It also works out who gets which jobs.
void km_pool_recount(km_pool *pool);
size_t km_pool_queued(const km_pool *pool);
// Measures the pool's speed, and finishes the jobs that cannot wait any longer.
void km_pool_tick(km_pool *pool, int64_t elapsed_us);
