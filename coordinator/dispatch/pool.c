// The way back: outcomes, and workers that come and go.
#include "coordinator/dispatch/pool.h"

#include <utlist.h>

#include "common/protocol/frame.h"
#include "coordinator/dispatch/work_frame.h"

// With pings, all windows together stay under the 64 messages that nng holds for a peer.
enum { MAX_WINDOW_FRAMES = 16, MAX_WORKERS_LOST = 2 };
enum { PREFETCH_AHEAD = 8 };

void km_pool_recount(km_pool *pool) {
    size_t usable = 0;
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        usable += km_worker_usable(worker);
    }
    if (usable == pool->usable)
        return;
    if (usable == 0)
        pool->deserted_us = pool->dispatcher->loop->now_us;
    pool->usable = usable;
    for (int each = 0; each < KM_COST_CLASSES; each++)
        pool->backlogs[each].speed = (double)usable;
    km_timer_soon(&pool->dispatcher->flush);
}

km_pool_state km_pool_describe(const km_pool *pool) {
    return (km_pool_state){
        .backend = pool->backend, .group = pool->group, .usable = pool->usable, .had_workers = pool->had_workers};
}

km_status km_pool_check(const km_pool *pool) {
    if (pool->usable > 0)
        return KM_SUCCESS;
    const char *cause = pool->had_workers ? "all have left" : "none has joined", *fault = "";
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

// Past 64 workers some share a bit, and a job that one refuses skips the other too.
static uint64_t free_bit(const km_pool *pool, uint32_t peer) {
    uint64_t taken = 0;
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        taken |= worker->bit;
    }
    return UINT64_C(1) << (~taken ? (uint32_t)__builtin_ctzll(~taken) : peer % 64);
}

void km_pool_add(km_pool *pool, km_worker *worker) {
    for (size_t each = 0; each < KM_COST_CLASSES; each++) {
        const Pb__Window *asked = each < worker->hello->n_windows ? worker->hello->windows[each] : NULL;
        worker->windows[each].frames = asked && asked->frames ? KM_MIN(asked->frames, MAX_WINDOW_FRAMES) : 1;
        worker->windows[each].jobs_per_frame =
            asked && asked->jobs_per_frame ? asked->jobs_per_frame : KM_MAX_FRAME_JOBS;
    }
    worker->pool = pool;
    pool->had_workers = true;
    worker->bit = free_bit(pool, worker->peer);
    CDL_APPEND(pool->workers, worker);
    km_pool_recount(pool);
}

static void land(km_worker *worker, km_sent_frame *flight) {
    DL_DELETE(worker->flights, flight);
    worker->has_suspect &= !flight->suspect;
    worker->windows[flight->cost_class].in_flight--;
    worker->jobs_in_flight -= flight->count;
    worker->pool->backlogs[flight->cost_class].cost_in_flight_ns -= flight->cost_ns;
    km_worker_refill(worker, flight->cost_class);
}

static void retry(km_pool *pool, km_job *job) {
    pool->dispatcher->retried++;
    km_job_list_push(&pool->backlogs[job->cost_class].retries, job);
    km_timer_soon(&pool->dispatcher->flush);
}

static void retry_lost(km_pool *pool, km_job *job, bool blameless) {
    if (job->refused_by == UINT64_MAX)
        km_job_fail(job, km_fail(KM_UNAVAILABLE, "the worker was lost"));
    else if (!blameless && ++job->workers_lost >= MAX_WORKERS_LOST)
        km_job_fail(
            job,
            km_fail(KM_INTERNAL,
                    "two workers were lost while they had this call, so it is not tried again; see the workers' logs"));
    else
        retry(pool, job);
}

void km_pool_remove(km_worker *worker) {
    km_pool *pool = worker->pool;
    CDL_DELETE(pool->workers, worker);
    km_pool_recount(pool);
    for (km_sent_frame *flight; (flight = worker->flights);) {
        land(worker, flight);
        for (size_t i = 0; i < flight->count; i++)
            if (flight->jobs[i])
                retry_lost(pool, flight->jobs[i], worker->draining || worker->revoked);
        free(flight);
    }
    km_job_list_fail(&worker->addressed, km_fail(KM_UNAVAILABLE, "the worker was lost"));
    worker->pool = NULL;
}

static bool another_may_serve(const km_pool *pool, const km_job *job) {
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        if (km_worker_usable(worker) && !(job->refused_by & worker->bit))
            return true;
    }
    return false;
}

static void take_outcome(km_worker *worker, km_job *job, const km_outcome *outcome) {
    static const km_status success = {.code = KM_OK};
    if (outcome->code == KM_OK) {
        job->finished(job, &success, outcome->response);
        return;
    }
    job->refused_by |= worker->bit;
    if (outcome->code == KM_UNAVAILABLE && another_may_serve(worker->pool, job))
        retry(worker->pool, job);
    else
        km_job_fail(job, km_status_from_wire(outcome->code, outcome->message));
}

km_status km_worker_take_done(km_worker *worker, km_span done) {
    uint64_t id = 0;
    size_t count = 0;
    KM_TRY(km_done_check(done, &id, &count));
    km_sent_frame *flight;
    DL_SEARCH_SCALAR(worker->flights, flight, id, id);
    if (!flight || flight->count != count)
        return km_fail(KM_INVALID, "its Done matches no frame that it was sent");
    land(worker, flight);
    worker->pool->backlogs[flight->cost_class].cost_done_ns += flight->cost_ns;
    worker->jobs_done += count;
    worker->frames_done++;
    worker->frame_time_us += (uint64_t)KM_MAX(worker->pool->dispatcher->loop->now_us - flight->sent_us, 0);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_AHEAD < count && flight->jobs[i + PREFETCH_AHEAD])
            km_prefetch(flight->jobs[i + PREFETCH_AHEAD]->used_when_finished, 1);
        km_outcome outcome = km_done_next(&done);
        if (flight->jobs[i])
            take_outcome(worker, flight->jobs[i], &outcome);
    }
    free(flight);
    return KM_SUCCESS;
}
