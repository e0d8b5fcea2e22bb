#include "coordinator/dispatch/sender.h"

#include <utlist.h>

#include "coordinator/dispatch/work_frame.h"

// The most estimated work in a frame. Another principal's call waits at a worker behind at most a window of these.
#define MAX_FRAME_COST_NS (UINT64_C(6) * 1000 * 1000)
// One principal's calls wait for each other anyway. While it is alone, longer frames save a few percent in messages.
#define MAX_LONE_FRAME_COST_NS (UINT64_C(20) * 1000 * 1000)
// Below this, splitting work over workers costs more in messages than it gains.
#define MIN_FRAME_COST_NS (UINT64_C(250) * 1000)

void km_sender_init(km_sender *sender, km_listener *listener) {
    *sender = (km_sender){.listener = listener, .jobs = km_alloc(KM_MAX_FRAME_JOBS, sizeof(km_job *))};
}

static bool has_room(const km_worker *worker, km_cost_class cost_class) {
    return worker->windows[cost_class].in_flight < worker->windows[cost_class].frames;
}

// Whether the worker can take the job that is retried, or with NULL some job from the queue.
static bool can_take(const km_worker *worker, km_cost_class cost_class, const km_job *retry) {
    if (!retry)
        return km_fair_queue_peek_for(&worker->pool->backlogs[cost_class].queue, &worker->consumer) != NULL;
    bool is_suspect = retry->workers_lost > 0;
    return km_worker_may_retry(worker, retry) && !(is_suspect && worker->has_suspect);
}

// Lower is better. Frames in flight count first, and a worker on this node wins a tie.
static unsigned load_score(const km_worker *worker) {
    unsigned frames = 0;
    for (int each = 0; each < KM_COST_CLASSES; each++)
        frames += worker->windows[each].in_flight;
    return 2 * frames + (worker->local ? 0 : 1);
}

// The least busy worker that has room and can take the job. `retry` is as for can_take.
static km_worker *choose_worker(km_pool *pool, km_cost_class cost_class, const km_job *retry) {
    km_worker *worker, *best = NULL;
    unsigned best_score = UINT32_MAX;
    CDL_FOREACH(pool->workers, worker) {
        if (!km_worker_usable(worker) || !has_room(worker, cost_class))
            continue;
        unsigned score = load_score(worker);
        if (score < best_score && can_take(worker, cost_class, retry)) {
            best = worker;
            best_score = score;
        }
    }

    // The chosen worker becomes the last of the ring, so that it loses the next tie.
    if (best)
        pool->workers = best->next;
    return best;
}

static km_work_frame open_frame(km_sender *sender, km_cost_class cost_class) {
    return km_work_frame_open(&sender->bytes, ++sender->last_frame_id, cost_class);
}

static void add_job(km_sender *sender, km_work_frame *frame, km_job *job, int64_t now_us) {
    sender->jobs[frame->job_count] = job;
    sender->queue_wait_us += (uint64_t)KM_MAX(now_us - job->arrived_us, 0);
    km_work_frame_add(frame, job);
}

static void record_frame(km_worker *worker, const km_work_frame *frame, km_job *const *jobs) {
    km_sent_frame *sent = km_alloc(1, sizeof *sent + frame->job_count * sizeof sent->jobs[0]);
    *sent = (km_sent_frame){.id = frame->id,
                            .sent_us = worker->pool->loop->now_us,
                            .cost_ns = frame->cost_ns,
                            .cost_class = jobs[0]->cost_class,
                            .suspect = jobs[0]->workers_lost > 0,
                            .count = frame->job_count};
    memcpy(sent->jobs, jobs, frame->job_count * sizeof sent->jobs[0]);

    DL_APPEND(worker->sent_frames, sent);
    if (sent->suspect)
        worker->has_suspect = true;
    worker->windows[sent->cost_class].in_flight++;
    worker->jobs_in_flight += sent->count;
    worker->pool->backlogs[sent->cost_class].cost_in_flight_ns += sent->cost_ns;
}

// The listener copies the bytes, so the worker never reads from a job that has been finished since.
static void send_frame(km_sender *sender, km_worker *worker, km_work_frame *frame) {
    if (frame->job_count > 0) {
        record_frame(worker, frame, sender->jobs);
        sender->dispatched += frame->job_count;
        km_work_frame_close(frame);
        const km_span parts[] = {km_buffer_span(&sender->bytes), frame->tail};
        km_listener_send(sender->listener, worker->peer, parts, frame->tail.len > 0 ? 2 : 1);
    }
    km_buffer_truncate(&sender->bytes, 0);
}

static void send_alone(km_sender *sender, km_worker *worker, km_job *job) {
    km_work_frame frame = open_frame(sender, job->cost_class);
    add_job(sender, &frame, job, worker->pool->loop->now_us);
    send_frame(sender, worker, &frame);
}

static uint64_t max_frame_cost_ns(const km_pool *pool, const km_backlog *backlog) {
    bool alone = backlog->queue.owners <= 1 && pool->loop->now_us >= backlog->shared_until_us;
    return alone ? MAX_LONE_FRAME_COST_NS : MAX_FRAME_COST_NS;
}

// A frame gets an even share of all the work there is, so that no worker idles while another has a long frame.
static uint64_t frame_budget_ns(const km_pool *pool, const km_worker *worker, km_cost_class cost_class) {
    const km_backlog *backlog = &pool->backlogs[cost_class];
    uint64_t all_ns = backlog->queue.cost_ns + backlog->cost_in_flight_ns;
    uint64_t frames = KM_MIN(pool->usable * worker->windows[cost_class].frames, all_ns / MIN_FRAME_COST_NS);
    return KM_MIN(all_ns / KM_MAX(frames, 1), max_frame_cost_ns(pool, backlog));
}

static void send_from_queue(km_sender *sender, km_worker *worker, km_cost_class cost_class, km_job_list *abandoned) {
    km_pool *pool = worker->pool;
    km_fair_queue *queue = &pool->backlogs[cost_class].queue;
    int64_t now_us = pool->loop->now_us;
    uint64_t budget_ns = frame_budget_ns(pool, worker, cost_class);
    size_t max_jobs = worker->windows[cost_class].jobs_per_frame;

    km_work_frame frame = open_frame(sender, cost_class);
    while (frame.job_count < max_jobs) {
        km_job *job = km_fair_queue_peek_for(queue, &worker->consumer);
        if (!job)
            break;
        if (frame.job_count > 0 && (frame.cost_ns + job->cost_ns > budget_ns || !km_work_frame_fits(&frame, job)))
            break;
        km_fair_queue_pop(queue);
        if (km_job_abandoned(job, now_us))
            km_job_list_push(abandoned, job);
        else
            add_job(sender, &frame, job, now_us);
    }
    send_frame(sender, worker, &frame);
}

static void send_queued(km_sender *sender, km_pool *pool, km_cost_class cost_class, km_job_list *abandoned) {
    while (pool->backlogs[cost_class].queue.count > 0) {
        km_worker *worker = choose_worker(pool, cost_class, NULL);
        if (!worker)
            return;
        send_from_queue(sender, worker, cost_class, abandoned);
    }
}

// A retry that finds no worker stays in the list, and holds up no other.
static void send_retries(km_sender *sender, km_pool *pool, km_cost_class cost_class) {
    km_job_list *retries = &pool->backlogs[cost_class].retries;
    km_job_list waiting = km_job_list_take(retries);
    while (waiting.head) {
        km_job *job = km_job_list_pop(&waiting);
        km_worker *worker = choose_worker(pool, cost_class, job);
        if (worker)
            send_alone(sender, worker, job);
        else
            km_job_list_push(retries, job);
    }
}

static void send_addressed(km_sender *sender, km_pool *pool) {
    km_worker *worker;
    CDL_FOREACH(pool->workers, worker) {
        while (worker->addressed.head && has_room(worker, worker->addressed.head->cost_class))
            send_alone(sender, worker, km_job_list_pop(&worker->addressed));
    }
}

void km_sender_flush(km_sender *sender, km_pool *pool, km_job_list *abandoned) {
    send_addressed(sender, pool);
    // Cheap frames go first.
    for (km_cost_class cost_class = 0; cost_class < KM_COST_CLASSES; cost_class++) {
        send_retries(sender, pool, cost_class);
        send_queued(sender, pool, cost_class, abandoned);
    }
}

// While a worker is busy with another frame, its next one is held back until that is full or new jobs arrive. The
// callers who have just been answered will send more, which gives one large frame in place of two small ones. If they
// do not, the return of the other frame causes the flush.
static bool next_frame_can_wait(const km_worker *worker, km_cost_class cost_class) {
    const km_frame_window *window = &worker->windows[cost_class];
    const km_backlog *backlog = &worker->pool->backlogs[cost_class];
    // A worker that runs frames side by side would have an idle thread meanwhile.
    if (worker->runs_frames_concurrently || window->in_flight == 0)
        return false;
    if (worker->addressed.head || backlog->retries.head)
        return false;
    return backlog->queue.count < window->jobs_per_frame &&
           backlog->queue.cost_ns < max_frame_cost_ns(worker->pool, backlog);
}

void km_sender_release_frame(km_worker *worker, km_sent_frame *sent) {
    DL_DELETE(worker->sent_frames, sent);
    if (sent->suspect)
        worker->has_suspect = false;
    worker->windows[sent->cost_class].in_flight--;
    worker->jobs_in_flight -= sent->count;
    worker->pool->backlogs[sent->cost_class].cost_in_flight_ns -= sent->cost_ns;

    if (!next_frame_can_wait(worker, sent->cost_class))
        km_timer_soon(worker->pool->flush);
}
