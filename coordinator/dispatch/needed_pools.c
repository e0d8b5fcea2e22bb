#include "coordinator/dispatch/needed_pools.h"

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "store/key_backends.h"
#include "store/presence.h"

// Kubernetes' DNS servers keep a headless Service's addresses for 30 s.
#define ARRIVAL_WAIT_US (35 * KM_US_PER_SECOND)
enum { PERIOD_MS = 1000, MAX_AWAITED_POOLS = 64 };

struct km_needed_pools {
    km_database_threads *thread;
    km_dispatcher *dispatcher;
    km_pool *software;
    const char *coordinator_id;
    km_timer tick;
    int64_t wait_until_us;
    bool may_read, has_read;

    bool waiting; // For the pools that other coordinators have, which are those in `awaited`.
    km_pool *awaited[MAX_AWAITED_POOLS];
    size_t awaited_count;
    bool knows_keys;
    km_key_backends keys;

    // The read that is under way. While `reading` is set, `read` belongs to the database thread.
    km_database_task task;
    bool reading;
    struct {
        bool wants_views, wants_keys;
        Pb__GetClusterStatusResponse **views;
        size_t view_count;
        km_key_backends keys;
    } read;
};

static KM_RESULT run_read(km_database_task *task, km_store *store) {
    km_needed_pools *needed = KM_CONTAINER(task, km_needed_pools, task);
    if (needed->read.wants_keys)
        KM_TRY(km_store_read_key_backends(store, &needed->read.keys));
    if (needed->read.wants_views)
        KM_TRY(km_store_list_views(store, &task->arena, &needed->read.views, &needed->read.view_count));
    return KM_SUCCESS;
}

static void await_pool_of(km_needed_pools *needed, const Pb__WorkerStatus *worker) {
    if (strcmp(worker->state, "ready") != 0 || needed->awaited_count == MAX_AWAITED_POOLS)
        return;
    km_pool *pool = km_dispatcher_pool(needed->dispatcher, worker->backend, worker->group);
    for (size_t i = 0; i < needed->awaited_count; i++)
        if (needed->awaited[i] == pool)
            return;
    needed->awaited[needed->awaited_count++] = pool;
}

static void take_views(km_needed_pools *needed) {
    needed->awaited_count = 0;
    for (size_t i = 0; i < needed->read.view_count; i++) {
        const Pb__GetClusterStatusResponse *view = needed->read.views[i];
        bool is_own = view->n_coordinators > 0 && strcmp(view->coordinators[0]->id, needed->coordinator_id) == 0;
        if (is_own)
            continue;
        for (size_t j = 0; j < view->n_workers; j++)
            await_pool_of(needed, view->workers[j]);
    }
}

// A failure is not logged here, because the watcher reports a database that fails.
static void read_is_done(km_database_task *task) {
    km_needed_pools *needed = KM_CONTAINER(task, km_needed_pools, task);
    if (task->status.code == KM_OK && needed->read.wants_views)
        take_views(needed);
    if (task->status.code == KM_OK && needed->read.wants_keys) {
        needed->keys = needed->read.keys;
        needed->knows_keys = true;
    }
    if (task->status.code == KM_OK)
        needed->has_read = true;
    needed->reading = false;
    km_arena_free(&task->arena);
}

static void review(void *context) {
    km_needed_pools *needed = context;
    bool has_software_worker = km_pool_describe(needed->software).usable > 0;
    // A coordinator that has once had every pool does not go back to waiting.
    if (needed->tick.loop->now_us >= needed->wait_until_us ||
        (has_software_worker && km_needed_pools_check_arrived(needed).code == KM_OK))
        needed->waiting = false;
    // What was read before the software workers came is out of date by the time that they go.
    if (has_software_worker)
        needed->knows_keys = false;

    if (needed->reading || !needed->may_read || (has_software_worker && !needed->waiting))
        return;
    needed->reading = true;
    needed->read.wants_views = needed->waiting;
    needed->read.wants_keys = !has_software_worker;
    km_database_threads_submit(needed->thread, &needed->task);
}

km_status km_needed_pools_start(km_database *database, km_dispatcher *dispatcher, const char *coordinator_id,
                                km_needed_pools **out) {
    km_needed_pools *needed = *out = KM_NEW(km_needed_pools);
    needed->dispatcher = dispatcher;
    needed->software = km_dispatcher_pool(dispatcher, KM_SOFTWARE_BACKEND, "");
    needed->coordinator_id = coordinator_id;
    needed->waiting = true;
    needed->wait_until_us = km_now_us() + ARRIVAL_WAIT_US;
    needed->task = (km_database_task){.run = run_read, .done = read_is_done};
    km_timer_init(&needed->tick, database->loop, review, needed);
    km_timer_repeat(&needed->tick, PERIOD_MS);
    return km_database_threads_start(database, 1, &needed->thread);
}

void km_needed_pools_refresh(km_needed_pools *needed) {
    needed->may_read = true;
    review(needed);
}

km_status km_needed_pools_check_arrived(const km_needed_pools *needed) {
    if (!needed->waiting)
        return KM_SUCCESS;
    if (!needed->has_read)
        return km_fail(KM_UNAVAILABLE, "it has not yet read which workers the other coordinators have");
    for (size_t i = 0; i < needed->awaited_count; i++) {
        km_pool_state pool = km_pool_describe(needed->awaited[i]);
        if (!pool.had_workers)
            return km_fail(KM_UNAVAILABLE, "it waits for the %.32s workers%s%.64s that other coordinators have",
                           pool.backend, pool.group[0] ? " of the group " : "", pool.group);
    }
    return KM_SUCCESS;
}

bool km_needed_pools_include_software(const km_needed_pools *needed) {
    if (!needed->knows_keys || needed->keys.has_software_keys)
        return true;
    // With no keys at all, only its past tells whether the cluster is meant to have software workers.
    return !needed->keys.has_keys && km_pool_describe(needed->software).had_workers;
}

bool km_needed_pools_expect(const km_needed_pools *needed, const km_pool *pool) {
    return pool != needed->software || km_pool_describe(pool).had_workers || km_needed_pools_include_software(needed);
}
