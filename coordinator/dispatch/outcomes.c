#include "coordinator/dispatch/outcomes.h"

#include <utlist.h>

#include "common/protocol/frame.h"
#include "coordinator/dispatch/sender.h"
#include "coordinator/dispatch/work_frame.h"

// A job that was at this many workers when they were lost is taken for the cause, and gets no further one.
enum { MAX_WORKERS_LOST = 2 };
enum { PREFETCH_AHEAD = 8 };

static void retry(km_pool *pool, km_job *job) {
    if (job->before_retry)
        job->before_retry(job);
    pool->retried++;
    km_job_list_push(&pool->backlogs[job->cost_class].retries, job);
    km_timer_soon(pool->flush);
}

static void retry_after_loss(const km_worker *lost, km_job *job) {
    if (job->refused_by == KM_REFUSED_BY_ALL) {
        km_job_fail(job, km_fail(KM_UNAVAILABLE, "the worker was lost"));
        return;
    }

    bool loss_was_expected = lost->draining || lost->revoked;
    if (!loss_was_expected)
        job->workers_lost++;
    if (job->workers_lost >= MAX_WORKERS_LOST)
        km_job_fail(job, km_fail(KM_INTERNAL, "two workers were lost while they had this call, so it is not tried "
                                              "again; see the workers' logs"));
    else
        retry(lost->pool, job);
}

void km_outcomes_lose_worker(km_worker *worker) {
    // This comes first: a job that fails here may submit another, which must not be addressed to this worker.
    km_pool_remove(worker->pool, worker);

    while (worker->sent_frames) {
        km_sent_frame *sent = worker->sent_frames;
        km_sender_release_frame(worker, sent);
        for (size_t i = 0; i < sent->count; i++)
            if (sent->jobs[i])
                retry_after_loss(worker, sent->jobs[i]);
        free(sent);
    }
    km_job_list_fail(&worker->addressed, km_fail(KM_UNAVAILABLE, "the worker was lost"));
    worker->pool = NULL;
}

static bool another_may_serve(const km_pool *pool, const km_job *job) {
    const km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        if (km_worker_usable(worker) && km_worker_may_retry(worker, job))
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

km_status km_outcomes_take_done(km_worker *worker, km_span done) {
    uint64_t id = 0;
    size_t count = 0;
    KM_TRY(km_done_check(done, &id, &count));
    km_sent_frame *sent;
    DL_SEARCH_SCALAR(worker->sent_frames, sent, id, id);
    if (!sent || sent->count != count)
        return km_fail(KM_INVALID, "its Done matches no frame that it was sent");

    km_sender_release_frame(worker, sent);
    worker->pool->backlogs[sent->cost_class].cost_done_ns += sent->cost_ns;
    worker->jobs_done += count;
    worker->frames_done++;
    worker->frame_time_us += (uint64_t)KM_MAX(worker->pool->loop->now_us - sent->sent_us, 0);

    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_AHEAD < count && sent->jobs[i + PREFETCH_AHEAD])
            km_prefetch(sent->jobs[i + PREFETCH_AHEAD]->used_when_finished, 1);
        km_outcome outcome = km_done_next(&done);
        if (sent->jobs[i])
            take_outcome(worker, sent->jobs[i], &outcome);
    }
    free(sent);
    return KM_SUCCESS;
}
