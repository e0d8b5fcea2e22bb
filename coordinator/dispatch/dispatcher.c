// The way out: from the queues into frames.
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "coordinator/dispatch/pool.h"
#include "coordinator/dispatch/work_frame.h"

// Another principal's call waits at a worker behind at most a window of these.
#define MAX_FRAME_COST_NS (UINT64_C(6) * 1000 * 1000)
// One principal's calls wait for each other anyway. While it is alone, longer frames save a few percent in messages.
#define MAX_LONE_FRAME_COST_NS (UINT64_C(20) * 1000 * 1000)
#define ALONE_AFTER_US KM_US_PER_SECOND
// Below this, splitting work over workers costs more in messages than it gains.
#define MIN_FRAME_COST_NS (UINT64_C(250) * 1000)
// How long jobs wait for a pool's last worker to be replaced.
#define DESERTED_GRACE_US KM_US_PER_SECOND

km_status km_no_worker(const char *backend, const char *group) {
    if (strcmp(backend, KM_SOFTWARE_BACKEND) == 0)
        return km_fail(KM_UNAVAILABLE, "no worker is available: none has joined, or all are drained; start "
                                       "keymill-worker, and see 'kmsctl cluster status'");
    return km_fail(KM_UNAVAILABLE,
                   "no worker with a healthy %.32s card of the group '%.64s' is available; see 'kmsctl cluster status'",
                   backend, group);
}

km_pool *km_dispatcher_find_pool(km_dispatcher *dispatcher, const char *backend, const char *group) {
    km_pool *pool = dispatcher->pools;
    while (pool && (strcmp(pool->backend, backend) != 0 || strcmp(pool->group, group) != 0))
        pool = pool->next;
    return pool;
}

km_pool *km_dispatcher_pool(km_dispatcher *dispatcher, const char *backend, const char *group) {
    km_pool *pool = km_dispatcher_find_pool(dispatcher, backend, group);
    if (!pool) {
        pool = KM_NEW(km_pool);
        pool->dispatcher = dispatcher;
        pool->backend = km_text_copy(km_span_of(backend));
        pool->group = km_text_copy(km_span_of(group));
        pool->is_software = strcmp(backend, KM_SOFTWARE_BACKEND) == 0;
        pool->deserted_us = dispatcher->loop->now_us;
        LL_APPEND(dispatcher->pools, pool);
    }
    return pool;
}

const km_pool *km_dispatcher_next_pool(const km_dispatcher *dispatcher, const km_pool *pool) {
    return pool ? pool->next : dispatcher->pools;
}

static bool is_deserted(const km_pool *pool) {
    return pool->usable == 0 && pool->dispatcher->loop->now_us - pool->deserted_us >= DESERTED_GRACE_US;
}

km_status km_pool_submit(km_pool *pool, uintptr_t owner, km_job *job, int64_t max_wait_us) {
    if (is_deserted(pool))
        return km_no_worker(pool->backend, pool->group);
    km_backlog *backlog = &pool->backlogs[job->cost_class];
    // Symmetric jobs are bounded by count and size long before their wait matters.
    if (job->cost_class == KM_COST_ASYMMETRIC && backlog->speed > 0) {
        double own_us = (double)km_fair_queue_owner_cost_ns(&backlog->queue, owner) / 1000;
        double all_us = KM_MIN(own_us * (double)backlog->queue.lanes, (double)backlog->queue.cost_ns / 1000);
        if (all_us > (double)max_wait_us * backlog->speed)
            return km_fail(KM_BUSY, "the workers are overloaded; try again shortly, or add workers");
    }
    if (backlog->last_owner && owner != backlog->last_owner)
        backlog->shared_until_us = pool->dispatcher->loop->now_us + ALONE_AFTER_US;
    backlog->last_owner = owner;
    km_fair_queue_push(&backlog->queue, owner, job);
    km_timer_soon(&pool->dispatcher->flush);
    return KM_SUCCESS;
}

km_status km_pool_submit_to(km_pool *pool, const char *worker_id, km_job *job) {
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        if (strcmp(worker->hello->id, worker_id) == 0 && worker->fault.code == KM_OK && !worker->draining) {
            job->refused_by = UINT64_MAX;
            km_job_list_push(&worker->addressed, job);
            km_timer_soon(&pool->dispatcher->flush);
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_UNAVAILABLE, "the worker '%.64s' is not available to this coordinator", worker_id);
}

static bool has_room(const km_worker *worker, km_cost_class cost_class) {
    return worker->windows[cost_class].in_flight < worker->windows[cost_class].frames;
}

// The least busy worker with room, and of equals one on this node. `retry` narrows the choice.
static km_worker *choose_worker(km_pool *pool, km_cost_class cost_class, const km_job *retry) {
    km_worker *worker, *best = NULL;
    unsigned best_score = UINT32_MAX;
    CDL_FOREACH(pool->workers, worker) {
        if (!km_worker_usable(worker) || !has_room(worker, cost_class))
            continue;
        if (retry && ((retry->refused_by & worker->bit) || (retry->workers_lost && worker->has_suspect)))
            continue;
        unsigned score = !worker->local;
        for (int each = 0; each < KM_COST_CLASSES; each++)
            score += 2 * worker->windows[each].in_flight;
        if (score < best_score) {
            best = worker;
            best_score = score;
        }
    }
    if (best)
        pool->workers = best->next;
    return best;
}

static void gather(km_dispatcher *dispatcher, km_work_frame *frame, km_job *job) {
    dispatcher->gathered[frame->job_count] = job;
    dispatcher->queue_wait_us += (uint64_t)KM_MAX(dispatcher->loop->now_us - job->arrived_us, 0);
    km_work_frame_add(frame, job);
}

static void send_frame(km_worker *worker, km_work_frame *frame) {
    km_dispatcher *dispatcher = worker->pool->dispatcher;
    if (frame->job_count > 0) {
        const km_job *first = dispatcher->gathered[0];
        km_sent_frame *flight = km_alloc(1, sizeof *flight + frame->job_count * sizeof flight->jobs[0]);
        *flight = (km_sent_frame){.id = frame->id,
                                  .sent_us = dispatcher->loop->now_us,
                                  .cost_ns = frame->cost_ns,
                                  .cost_class = first->cost_class,
                                  .suspect = first->workers_lost > 0,
                                  .count = frame->job_count};
        memcpy(flight->jobs, dispatcher->gathered, frame->job_count * sizeof flight->jobs[0]);
        DL_APPEND(worker->flights, flight);
        worker->has_suspect |= flight->suspect;
        worker->windows[flight->cost_class].in_flight++;
        worker->jobs_in_flight += flight->count;
        worker->pool->backlogs[flight->cost_class].cost_in_flight_ns += flight->cost_ns;
        dispatcher->dispatched += flight->count;
        km_work_frame_close(frame);
        const km_span parts[] = {km_buffer_span(frame->bytes), frame->tail};
        km_listener_send(dispatcher->listener, worker->peer, parts, frame->tail.len > 0 ? 2 : 1);
    }
    km_buffer_truncate(frame->bytes, 0);
}

static void send_alone(km_worker *worker, km_job *job) {
    km_dispatcher *dispatcher = worker->pool->dispatcher;
    km_work_frame frame = km_work_frame_open(&dispatcher->frame, ++dispatcher->last_frame_id, job->cost_class);
    gather(dispatcher, &frame, job);
    send_frame(worker, &frame);
}

static uint64_t max_frame_cost_ns(const km_pool *pool, const km_backlog *backlog) {
    bool alone = backlog->queue.lanes <= 1 && pool->dispatcher->loop->now_us >= backlog->shared_until_us;
    return alone ? MAX_LONE_FRAME_COST_NS : MAX_FRAME_COST_NS;
}

// An even share of all the work there is, so that no worker idles while another has a long frame.
static uint64_t frame_budget_ns(const km_pool *pool, const km_worker *worker, km_cost_class cost_class) {
    const km_backlog *backlog = &pool->backlogs[cost_class];
    uint64_t all_ns = backlog->queue.cost_ns + backlog->cost_in_flight_ns;
    uint64_t frames = KM_MIN(pool->usable * worker->windows[cost_class].frames, all_ns / MIN_FRAME_COST_NS);
    return KM_MIN(all_ns / KM_MAX(frames, 1), max_frame_cost_ns(pool, backlog));
}

static void send_from_queue(km_worker *worker, km_cost_class cost_class, km_job_list *abandoned) {
    km_dispatcher *dispatcher = worker->pool->dispatcher;
    km_fair_queue *queue = &worker->pool->backlogs[cost_class].queue;
    uint64_t budget_ns = frame_budget_ns(worker->pool, worker, cost_class);
    size_t max_jobs = worker->windows[cost_class].jobs_per_frame;
    km_work_frame frame = km_work_frame_open(&dispatcher->frame, ++dispatcher->last_frame_id, cost_class);
    for (km_job *job; frame.job_count < max_jobs && (job = km_fair_queue_peek(queue));) {
        if (frame.job_count > 0 && (frame.cost_ns + job->cost_ns > budget_ns || !km_work_frame_fits(&frame, job)))
            break;
        km_fair_queue_pop(queue);
        if (km_job_abandoned(job, dispatcher->loop->now_us))
            km_job_list_push(abandoned, job);
        else
            gather(dispatcher, &frame, job);
    }
    send_frame(worker, &frame);
}

static void send_retries(km_pool *pool, km_cost_class cost_class) {
    km_job_list *retries = &pool->backlogs[cost_class].retries;
    km_job_list waiting = km_job_list_take(retries);
    for (km_job *job; (job = km_job_list_pop(&waiting));) {
        km_worker *worker = choose_worker(pool, cost_class, job);
        if (worker)
            send_alone(worker, job);
        else
            km_job_list_push(retries, job);
    }
}

static void send_addressed(km_pool *pool) {
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        while (worker->addressed.head && has_room(worker, worker->addressed.head->cost_class))
            send_alone(worker, km_job_list_pop(&worker->addressed));
    }
}

static void flush(void *context) {
    km_dispatcher *dispatcher = context;
    km_job_list abandoned = {0};
    for (km_pool *pool = dispatcher->pools; pool; pool = pool->next) {
        send_addressed(pool);
        // Cheap frames go first.
        for (km_cost_class cost_class = 0; cost_class < KM_COST_CLASSES; cost_class++) {
            send_retries(pool, cost_class);
            for (km_worker *worker;
                 pool->backlogs[cost_class].queue.count > 0 && (worker = choose_worker(pool, cost_class, NULL));)
                send_from_queue(worker, cost_class, &abandoned);
        }
    }
    km_job_list_abandon(&abandoned, "a worker");
}

// A worker that still has a frame is in no hurry, unless a full one waits. The callers who have just been answered will
// send more, and that makes one large frame instead of two small ones. If they do not, the other frame's return does.
// A card's worker may run its frames side by side, so it never waits.
void km_worker_refill(km_worker *worker, km_cost_class cost_class) {
    const km_backlog *backlog = &worker->pool->backlogs[cost_class];
    bool can_wait = worker->pool->is_software && worker->windows[cost_class].in_flight > 0 && !worker->addressed.head &&
                    !backlog->retries.head && backlog->queue.count < worker->windows[cost_class].jobs_per_frame &&
                    backlog->queue.cost_ns < max_frame_cost_ns(worker->pool, backlog);
    if (!can_wait)
        km_timer_soon(&worker->pool->dispatcher->flush);
}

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

static void sift_flights(km_worker *worker, int64_t now_us, km_job_list *out) {
    for (km_sent_frame *flight = worker->flights; flight; flight = flight->next)
        for (size_t i = 0; i < flight->count; i++)
            if (flight->jobs[i] && flight->jobs[i]->deadline_us <= now_us) {
                km_job_list_push(out, flight->jobs[i]);
                flight->jobs[i] = NULL;
            }
}

static void tick(void *context) {
    km_dispatcher *dispatcher = context;
    int64_t now_us = dispatcher->loop->now_us;
    for (km_pool *pool = dispatcher->pools; pool; pool = pool->next) {
        km_job_list abandoned = {0}, stranded = {0};
        bool deserted = is_deserted(pool);
        for (km_backlog *backlog = pool->backlogs; backlog < pool->backlogs + KM_COST_CLASSES; backlog++) {
            measure_speed(backlog, now_us - dispatcher->ticked_us);
            km_fair_queue_sift(&backlog->queue, deserted ? INT64_MAX : now_us, deserted ? &stranded : &abandoned);
            km_job_list_sift(&backlog->retries, deserted ? INT64_MAX : now_us, deserted ? &stranded : &abandoned);
        }
        km_worker *worker;
        CDL_FOREACH(pool->workers, worker) {
            km_job_list_sift(&worker->addressed, now_us, &abandoned);
            sift_flights(worker, now_us, &abandoned);
        }
        km_job_list_abandon(&abandoned, "a worker");
        if (stranded.head)
            km_job_list_fail(&stranded, km_no_worker(pool->backend, pool->group));
    }
    dispatcher->ticked_us = now_us;
}

size_t km_pool_queued(const km_pool *pool) {
    size_t count = 0;
    for (int each = 0; each < KM_COST_CLASSES; each++)
        count += pool->backlogs[each].queue.count;
    return count;
}

void km_dispatcher_init(km_dispatcher *dispatcher, km_loop *loop) {
    *dispatcher = (km_dispatcher){.loop = loop, .gathered = km_alloc(KM_MAX_FRAME_JOBS, sizeof(km_job *))};
    km_timer_init(&dispatcher->flush, loop, flush, dispatcher);
    km_timer_init(&dispatcher->tick, loop, tick, dispatcher);
    km_timer_repeat(&dispatcher->tick, KM_TICK_MS);
}
