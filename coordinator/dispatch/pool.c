// A pool's members, and which jobs it accepts and keeps waiting. sender.c takes the jobs out.
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/protocol/feature.h"
#include "coordinator/dispatch/pool_internal.h"
#include "coordinator/dispatch/work_frame.h"

// With pings, all windows together stay under the 64 messages that nng holds for a peer.
enum { MAX_WINDOW_FRAMES = 16 };
// How long jobs wait for the last worker that can do them to be replaced.
#define REPLACEMENT_WAIT_US KM_US_PER_SECOND
// How long after a second owner's last job a backlog counts as having one owner again.
#define ALONE_AFTER_US KM_US_PER_SECOND

km_pool *km_pool_new(km_loop *loop, km_timer *flush, const char *backend, const char *group) {
    km_pool *pool = KM_NEW(km_pool);
    pool->loop = loop;
    pool->flush = flush;
    pool->backend = km_text_copy(km_span_of(backend));
    pool->group = km_text_copy(km_span_of(group));
    pool->no_workers_since_us = loop->now_us;
    return pool;
}

// Call it with what the usable workers have now, before that is stored.
static void update_awaited(km_pool *pool, const km_capability_set *available) {
    if (pool->loop->now_us >= pool->awaited_until_us)
        pool->awaited = (km_capability_set){0};
    pool->awaited = km_capability_set_without(&pool->awaited, available);

    km_capability_set lost = km_capability_set_without(&pool->available, available);
    if (!km_capability_set_is_empty(&lost)) {
        km_capability_set_add_all(&pool->awaited, &lost);
        pool->awaited_until_us = pool->loop->now_us + REPLACEMENT_WAIT_US;
    }
}

// Each member excludes what it lacks of this set, and members that exclude the same get the same kind. Those for which
// no kind is left share the last, which costs them some fairness and nothing else.
static void assign_exclusions(km_pool *pool, const km_capability_set *restricted) {
    static const km_capability_set nothing = {0};
    const km_capability_set *excluded_by_kind[KM_CONSUMER_KINDS] = {&nothing};
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        km_consumer *consumer = &worker->consumer;
        consumer->excluded = km_capability_set_without(restricted, &worker->announced);

        unsigned kind = 0;
        while (kind < KM_CONSUMER_KINDS - 1 && excluded_by_kind[kind] &&
               memcmp(excluded_by_kind[kind], &consumer->excluded, sizeof nothing) != 0)
            kind++;
        excluded_by_kind[kind] = &consumer->excluded;
        consumer->kind = kind;
    }
}

// A job that no member announces is left to any worker to refuse, but one of release 1.0.0 would report an object as
// damaged. So the jobs of objects count as announced even where no member has them.
static void add_objects(const km_pool *pool, km_capability_set *announced) {
    if (strcmp(pool->backend, KM_SOFTWARE_BACKEND) != 0)
        return;
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        if (type->fips_approved) // No object has any other type, which a worker in FIPS mode lacks.
            km_capability_set_add(announced, km_capability_of(type, KM_FEATURE_OBJECT));
}

// Queued jobs are matched with workers only as they are sent, so none has to move when this changes.
static void update_capabilities(km_pool *pool) {
    km_capability_set announced = {0}, available = {0};
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        km_capability_set_add_all(&announced, &worker->announced);
        if (km_worker_usable(worker))
            km_capability_set_add_all(&available, &worker->announced);
    }

    add_objects(pool, &announced);

    update_awaited(pool, &available);
    pool->available = available;
    km_capability_set unusable = km_capability_set_without(&announced, &available);
    pool->unavailable = km_capability_set_without(&unusable, &pool->awaited);
    // A pool without any usable worker has a wait and a refusal of its own.
    if (pool->usable == 0)
        pool->unavailable = (km_capability_set){0};

    km_capability_set_add_all(&announced, &pool->awaited);
    assign_exclusions(pool, &announced);
    km_timer_soon(pool->flush);
}

static void count_usable(km_pool *pool) {
    size_t usable = 0;
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        if (km_worker_usable(worker))
            usable++;
    }
    if (usable == pool->usable)
        return;

    if (usable == 0)
        pool->no_workers_since_us = pool->loop->now_us;
    pool->usable = usable;
    // Until it is measured again, each worker is taken to be as fast as the estimates assume.
    for (int each = 0; each < KM_COST_CLASSES; each++)
        pool->backlogs[each].speed = (double)usable;
}

void km_pool_recount(km_pool *pool) {
    count_usable(pool);
    update_capabilities(pool);
}

// Past 64 workers some share a bit, and a job that one of them refuses skips the other too.
static uint64_t free_bit(const km_pool *pool, uint32_t peer) {
    uint64_t taken = 0;
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        taken |= worker->bit;
    }
    if (taken == UINT64_MAX)
        return UINT64_C(1) << (peer % 64);
    return UINT64_C(1) << __builtin_ctzll(~taken);
}

static km_frame_window window_of(const Pb__Hello *hello, size_t cost_class) {
    km_frame_window window = {.frames = 1, .jobs_per_frame = KM_MAX_FRAME_JOBS};
    if (cost_class >= hello->n_windows)
        return window;
    const Pb__Window *asked = hello->windows[cost_class];
    if (asked->frames > 0)
        window.frames = KM_MIN(asked->frames, MAX_WINDOW_FRAMES);
    if (asked->jobs_per_frame > 0)
        window.jobs_per_frame = asked->jobs_per_frame;
    return window;
}

static bool runs_frames_concurrently(const Pb__Hello *hello) {
    // A worker of release 1.0.0 does not say.
    if (hello->concurrent_frames == 0)
        return strcmp(hello->backend, KM_SOFTWARE_BACKEND) != 0;
    return hello->concurrent_frames > 1;
}

void km_pool_add(km_pool *pool, km_worker *worker) {
    for (size_t each = 0; each < KM_COST_CLASSES; each++)
        worker->windows[each] = window_of(worker->hello, each);
    worker->runs_frames_concurrently = runs_frames_concurrently(worker->hello);
    for (size_t i = 0; i < worker->hello->n_capabilities; i++)
        km_capability_set_add_announced(&worker->announced, km_span_of(worker->hello->capabilities[i]));
    worker->pool = pool;
    worker->bit = free_bit(pool, worker->peer);

    pool->had_workers = true;
    CDL_APPEND(pool->workers, worker);
    km_pool_recount(pool);
}

void km_pool_remove(km_pool *pool, km_worker *worker) {
    CDL_DELETE(pool->workers, worker);
    km_pool_recount(pool);
}

km_pool_state km_pool_describe(const km_pool *pool) {
    return (km_pool_state){
        .backend = pool->backend, .group = pool->group, .usable = pool->usable, .had_workers = pool->had_workers};
}

size_t km_pool_queued(const km_pool *pool) {
    size_t count = 0;
    for (int each = 0; each < KM_COST_CLASSES; each++)
        count += pool->backlogs[each].queue.count;
    return count;
}

km_status km_pool_check(const km_pool *pool) {
    if (pool->usable > 0)
        return KM_SUCCESS;

    const char *cause = pool->had_workers ? "all have left" : "none has joined";
    const char *fault = "";
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        if (worker->fault.code != KM_OK) {
            cause = "unhealthy: ";
            fault = worker->fault.message;
            break;
        }
        cause = worker->drained_by_operator ? "all are drained; see 'kmsctl cluster drain --undo'" : "all are stopping";
    }
    return km_fail(KM_UNAVAILABLE, "no worker is available for %.32s keys%s%.64s: %s%s", pool->backend,
                   pool->group[0] ? " of the group " : "", pool->group, cause, fault);
}

bool km_pool_knows(const km_pool *pool, km_capability capability) {
    return km_capability_set_has(&pool->available, capability) || km_capability_set_has(&pool->awaited, capability) ||
           km_capability_set_has(&pool->unavailable, capability);
}

km_status km_no_worker(const char *backend, const char *group) {
    if (strcmp(backend, KM_SOFTWARE_BACKEND) == 0)
        return km_fail(KM_UNAVAILABLE, "no worker is available: none has joined, or all are drained; start "
                                       "keymill-worker, and see 'kmsctl cluster status'");
    return km_fail(KM_UNAVAILABLE,
                   "no worker with a healthy %.32s card of the group '%.64s' is available; see 'kmsctl cluster status'",
                   backend, group);
}

static KM_RESULT no_capable_worker(km_capability needed) {
    if (needed % KM_CAPABILITY_OPERATIONS == KM_FEATURE_OBJECT)
        return km_fail(KM_UNAVAILABLE, "no worker that can serve objects is available, and those of release 1.0.0 "
                                       "cannot; upgrade the workers, and see 'kmsctl cluster status'");
    return km_fail(KM_UNAVAILABLE, "no worker that can serve this call is available: those that can are drained, "
                                   "stopping or unhealthy; see 'kmsctl cluster status'");
}

// Every worker refuses a type that it lacks, but one of release 1.0.0 could not say what the type needs.
static bool lacks_type(const km_pool *pool, const km_key_type *type) {
    return type && type->needs_upgrade && pool->usable > 0 &&
           !km_pool_knows(pool, km_capability_of(type, PB__TASK__TASK_GENERATE)) &&
           strcmp(pool->backend, KM_SOFTWARE_BACKEND) == 0;
}

static KM_RESULT no_worker_for_type(const km_key_type *type) {
    if (type->needs_openssl)
        return km_fail(KM_UNAVAILABLE,
                       "no worker has keys of type %s, which need OpenSSL %s or later; start a worker that runs on it",
                       type->name, type->needs_openssl);
    return km_fail(KM_UNAVAILABLE,
                   "no worker has keys of type %s, which need one that is newer than release 1.0.0%s; see 'kmsctl "
                   "cluster status'",
                   type->name, type->fips_approved ? "" : " and not in FIPS mode");
}

// The pool has no usable worker, and the wait for a replacement is over.
static bool has_no_workers(const km_pool *pool) {
    return pool->usable == 0 && pool->loop->now_us - pool->no_workers_since_us >= REPLACEMENT_WAIT_US;
}

// Owners take turns, so a new job waits for its owner's queued work and for at most as much of each other owner's.
static bool would_wait_too_long(km_backlog *backlog, uintptr_t owner, int64_t max_wait_us) {
    double own_us = (double)km_fair_queue_owner_cost_ns(&backlog->queue, owner) / 1000;
    double ahead_us = KM_MIN(own_us * (double)backlog->queue.owners, (double)backlog->queue.cost_ns / 1000);
    return backlog->speed > 0 && ahead_us > (double)max_wait_us * backlog->speed;
}

km_status km_pool_submit(km_pool *pool, uintptr_t owner, km_job *job, int64_t max_wait_us) {
    if (has_no_workers(pool))
        return km_no_worker(pool->backend, pool->group);
    if (lacks_type(pool, km_capability_type(job->capability)))
        return no_worker_for_type(km_capability_type(job->capability));
    if (km_capability_set_has(&pool->unavailable, job->capability))
        return no_capable_worker(job->capability);
    km_backlog *backlog = &pool->backlogs[job->cost_class];
    // Symmetric jobs are bounded by count and size long before their wait matters.
    if (job->cost_class == KM_COST_ASYMMETRIC && would_wait_too_long(backlog, owner, max_wait_us))
        return km_fail(KM_BUSY, "the workers are overloaded; try again shortly, or add workers");

    if (backlog->last_owner && owner != backlog->last_owner)
        backlog->shared_until_us = pool->loop->now_us + ALONE_AFTER_US;
    backlog->last_owner = owner;
    km_fair_queue_push(&backlog->queue, owner, job);
    km_timer_soon(pool->flush);
    return KM_SUCCESS;
}

km_status km_pool_submit_to(km_pool *pool, const char *worker_id, km_job *job) {
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        // A worker that an operator has drained still takes these: they keep its HSM in step with the others.
        if (strcmp(worker->hello->id, worker_id) == 0 && worker->fault.code == KM_OK && !worker->draining) {
            job->refused_by = KM_REFUSED_BY_ALL;
            km_job_list_push(&worker->addressed, job);
            km_timer_soon(pool->flush);
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_UNAVAILABLE, "the worker '%.64s' is not available to this coordinator", worker_id);
}

// A moving average over the ticks that began and ended with jobs waiting. In any other the workers may have idled.
static void measure_speed(km_backlog *backlog, int64_t elapsed_us) {
    // The floor keeps a stalled pool from refusing every job after the stall has passed.
    const double weight = 0.2, slowest = 1e-4;
    bool has_backlog = backlog->queue.count > 0;
    if (has_backlog && backlog->had_backlog && elapsed_us > 0) {
        double speed = (double)backlog->cost_done_ns / 1000 / (double)elapsed_us;
        backlog->speed = KM_MAX((1 - weight) * backlog->speed + weight * speed, slowest);
    }
    backlog->had_backlog = has_backlog;
    backlog->cost_done_ns = 0;
}

// Moves the waiting jobs that were cancelled, or whose deadline is at or before this time, to `out`.
static void take_abandoned(km_pool *pool, int64_t time_us, km_job_list *out) {
    for (int each = 0; each < KM_COST_CLASSES; each++) {
        km_fair_queue_take_abandoned(&pool->backlogs[each].queue, time_us, out);
        km_job_list_take_abandoned(&pool->backlogs[each].retries, time_us, out);
    }
}

// Moves the waiting jobs whose capability is unavailable to `out`.
static void take_unavailable(km_pool *pool, km_job_list *out) {
    const km_consumer refuser = {.excluded = km_capability_set_complement(&pool->unavailable),
                                 .kind = KM_CONSUMER_KINDS - 1};
    for (km_backlog *backlog = pool->backlogs; backlog < pool->backlogs + KM_COST_CLASSES; backlog++) {
        km_job *queued = km_fair_queue_peek_for(&backlog->queue, &refuser);
        while (queued) {
            km_fair_queue_pop(&backlog->queue);
            km_job_list_push(out, queued);
            queued = km_fair_queue_peek_for(&backlog->queue, &refuser);
        }

        km_job_list retries = km_job_list_take(&backlog->retries);
        while (retries.head) {
            km_job *job = km_job_list_pop(&retries);
            km_job_list_push(km_capability_set_has(&pool->unavailable, job->capability) ? out : &backlog->retries, job);
        }
    }
}

static void take_overdue_in_flight(km_worker *worker, int64_t now_us, km_job_list *out) {
    for (km_sent_frame *sent = worker->sent_frames; sent; sent = sent->next) {
        for (size_t i = 0; i < sent->count; i++) {
            if (sent->jobs[i] && sent->jobs[i]->deadline_us <= now_us) {
                km_job_list_push(out, sent->jobs[i]);
                sent->jobs[i] = NULL;
            }
        }
    }
}

void km_pool_tick(km_pool *pool, int64_t elapsed_us) {
    int64_t now_us = pool->loop->now_us;
    for (int each = 0; each < KM_COST_CLASSES; each++)
        measure_speed(&pool->backlogs[each], elapsed_us);
    if (now_us >= pool->awaited_until_us && !km_capability_set_is_empty(&pool->awaited))
        update_capabilities(pool);

    // The jobs are collected first and finished last, because finishing one may submit another.
    km_job_list abandoned = {0}, without_worker = {0}, without_capable_worker = {0};
    if (has_no_workers(pool))
        take_abandoned(pool, INT64_MAX, &without_worker);
    else
        take_abandoned(pool, now_us, &abandoned);
    if (!km_capability_set_is_empty(&pool->unavailable))
        take_unavailable(pool, &without_capable_worker);
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        km_job_list_take_abandoned(&worker->addressed, now_us, &abandoned);
        take_overdue_in_flight(worker, now_us, &abandoned);
    }

    km_job_list_abandon(&abandoned, "a worker");
    if (without_worker.head)
        km_job_list_fail(&without_worker, km_no_worker(pool->backend, pool->group));
    while (without_capable_worker.head) {
        km_job *job = km_job_list_pop(&without_capable_worker);
        km_job_fail(job, no_capable_worker(job->capability));
    }
}
