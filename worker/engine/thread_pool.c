#include "worker/engine/thread_pool.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/thread.h"

enum { MAX_WAITING_FRAMES = 1024, MAX_LANES = 256 };
#define MAX_WAITING_BYTES KM_MIB(32)
#define SLOW_LANE_CACHE_BYTES KM_KIB(256)
// Without a cheap frame for this long there is none to make way for, and costly ones are spared the change of thread.
#define EXPECT_CHEAP_US (60 * KM_US_PER_SECOND)
#define HOUSEKEEPING_US KM_US_PER_SECOND
// A quarter of a busy core: enough that generating RSA-4096 still meets its deadline under full load.
enum { SLOW_LANE_NICENESS = 5 };
// Symmetric keys are small, and quick to unwrap again.
enum { SYMMETRIC_CACHE_DIVISOR = 3 };

typedef struct frame {
    km_keyring *keyring;
    km_frame_origin origin;
    km_message *message;
    km_span work;
    struct frame *prev, *next;
} frame;

typedef struct {
    pthread_cond_t filled;
    frame *waiting;
    size_t count, bytes;
} queue;

typedef struct {
    km_lanes *owner;
    queue *source; // NULL for the lane that has no thread of its own.
    km_frame_runner *runner;
    pthread_mutex_t running; // Held while the runner is used: each coordinator's callback may come on another thread.
    pthread_t thread;
    bool started;
} lane;

struct km_lanes {
    km_lanes_config config;
    pthread_mutex_t lock; // For the queues and `stopping`.
    queue data, slow;
    bool stopping;
    lane own;
    atomic_uint unanswered;
    _Atomic int64_t last_frame_us, expect_cheap_until_us;
    size_t thread_count;
    lane threads[]; // The data lanes, then the slow one.
};

static void answer(km_lanes *lanes, frame *job, const km_status *status, km_span reply) {
    lanes->config.answer(lanes->config.context, job->origin, status, reply);
    km_message_free(&job->message);
    atomic_store_explicit(&lanes->last_frame_us, km_now_us(), memory_order_relaxed);
    lanes->unanswered--;
}

static void run_frame(lane *self, frame *job) {
    km_lanes *lanes = self->owner;
    km_span reply = {0};
    pthread_mutex_lock(&self->running);
    km_status status = km_frame_runner_run(self->runner, job->keyring, job->work, &reply);
    answer(lanes, job, &status, reply);
    km_frame_runner_finish(self->runner);
    pthread_mutex_unlock(&self->running);
}

static void sweep(lane *self) {
    pthread_mutex_lock(&self->running);
    km_frame_runner_sweep(self->runner, km_now_us() - self->owner->config.key_idle_us);
    pthread_mutex_unlock(&self->running);
}

static void probe(lane *self) {
    const km_lanes_config *config = &self->owner->config;
    if (config->engine->backend->probe) {
        config->engine->backend->probe(
            &(km_backend_thread){.engine = config->engine->state, .index = self->runner->thread.index});
        config->probed(config->context);
    }
}

// Waits for a frame until this time. False once the lanes are stopping.
static bool take(km_lanes *lanes, queue *source, int64_t until_us, frame **out) {
    pthread_mutex_lock(&lanes->lock);
    while (!source->waiting && !lanes->stopping && km_now_us() < until_us)
        km_thread_wait_until(&source->filled, &lanes->lock, until_us);
    bool running = !lanes->stopping;
    *out = running ? source->waiting : NULL;
    if (*out) {
        DL_DELETE(source->waiting, *out);
        source->count--;
        source->bytes -= (*out)->work.len;
    }
    pthread_mutex_unlock(&lanes->lock);
    return running;
}

static void *lane_main(void *argument) {
    lane *self = argument;
    km_lanes *lanes = self->owner;
    bool is_slow = self->source == &lanes->slow;
    // On Linux this is the thread's own. A card's lane only waits, and holds the card while it does.
    if (is_slow && !lanes->config.engine->backend->is_card)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + SLOW_LANE_NICENESS);
    int64_t due_us = km_now_us() + HOUSEKEEPING_US;
    for (frame *job = NULL; take(lanes, self->source, due_us, &job); free(job)) {
        if (job)
            run_frame(self, job);
        if (km_now_us() >= due_us) {
            sweep(self);
            if (is_slow)
                probe(self);
            due_us = km_now_us() + HOUSEKEEPING_US;
        }
    }
    return NULL;
}

km_status km_lanes_start(const km_lanes_config *config, km_lanes **out) {
    unsigned data_lanes = config->engine->info.threads;
    if (data_lanes > MAX_LANES)
        return km_fail(KM_INVALID, "a worker has at most %d calls in flight on its card", MAX_LANES);
    km_lanes *lanes = km_alloc(1, sizeof *lanes + (data_lanes + 1) * sizeof(lane));
    lanes->config = *config;
    pthread_mutex_init(&lanes->lock, NULL);
    pthread_cond_init(&lanes->data.filled, NULL);
    pthread_cond_init(&lanes->slow.filled, NULL);
    size_t own_bytes = config->engine->backend->is_card ? 0 : config->cache_bytes / SYMMETRIC_CACHE_DIVISOR;
    if (own_bytes > 0)
        lanes->own = (lane){.owner = lanes,
                            .running = PTHREAD_MUTEX_INITIALIZER,
                            .runner = km_frame_runner_new(config->engine, 0, own_bytes)};
    lanes->thread_count = data_lanes + 1;
    for (unsigned i = 0; i <= data_lanes; i++) {
        size_t cache_bytes = i < data_lanes ? (config->cache_bytes - own_bytes) / data_lanes : SLOW_LANE_CACHE_BYTES;
        lanes->threads[i] = (lane){.owner = lanes,
                                   .source = i < data_lanes ? &lanes->data : &lanes->slow,
                                   .running = PTHREAD_MUTEX_INITIALIZER,
                                   .runner = km_frame_runner_new(config->engine, i, cache_bytes)};
    }
    probe(&lanes->threads[data_lanes]);
    for (lane *each = lanes->threads; each < lanes->threads + lanes->thread_count; each++) {
        km_status status =
            km_thread_start(each->source == &lanes->slow ? "slow-lane" : "data-lane", lane_main, each, &each->thread);
        if (status.code != KM_OK) {
            km_lanes_free(&lanes);
            return status;
        }
        each->started = true;
    }
    *out = lanes;
    return KM_SUCCESS;
}

static bool enqueue(km_lanes *lanes, queue *target, const frame *job) {
    pthread_mutex_lock(&lanes->lock);
    bool fits = target->count < MAX_WAITING_FRAMES && target->bytes + job->work.len <= MAX_WAITING_BYTES;
    if (fits) {
        frame *copy = KM_NEW(frame);
        *copy = *job;
        DL_APPEND(target->waiting, copy);
        target->count++;
        target->bytes += job->work.len;
        pthread_cond_signal(&target->filled);
    }
    pthread_mutex_unlock(&lanes->lock);
    return fits;
}

static void refuse_frame(km_lanes *lanes, frame *job) {
    km_status busy = km_fail(KM_BUSY, "too much work is waiting at the worker; try again");
    KM_AUTO(km_buffer) reply = {0};
    km_status status = km_work_refuse(job->work, &busy, &reply);
    answer(lanes, job, &status, km_buffer_span(&reply));
}

void km_lanes_submit(km_lanes *lanes, km_keyring *keyring, km_frame_origin origin, km_message *message, km_span work) {
    frame job = {.keyring = keyring, .origin = origin, .message = message, .work = work};
    lanes->unanswered++;
    km_window_class cost_class = km_work_class(work);
    if (lanes->own.runner && cost_class == KM_WINDOW_SYMMETRIC) {
        lanes->expect_cheap_until_us = km_now_us() + EXPECT_CHEAP_US;
        run_frame(&lanes->own, &job);
    } else if (lanes->own.runner && cost_class == KM_WINDOW_ASYMMETRIC && km_now_us() > lanes->expect_cheap_until_us) {
        run_frame(&lanes->threads[0], &job);
    } else if (!enqueue(lanes, cost_class == KM_WINDOW_GENERATION ? &lanes->slow : &lanes->data, &job)) {
        refuse_frame(lanes, &job);
    }
}

bool km_lanes_busy_since(km_lanes *lanes, int64_t since_us) {
    return lanes->unanswered > 0 || lanes->last_frame_us > since_us;
}

void km_lanes_sweep(km_lanes *lanes) {
    if (lanes->own.runner)
        sweep(&lanes->own);
}

static void drop_queue(queue *source) {
    for (frame *job = source->waiting, *next = NULL; job; job = next) {
        next = job->next;
        km_message_free(&job->message);
        free(job);
    }
    pthread_cond_destroy(&source->filled);
}

void km_lanes_free(km_lanes **handle) {
    km_lanes *lanes = *handle;
    if (!lanes)
        return;
    pthread_mutex_lock(&lanes->lock);
    lanes->stopping = true;
    pthread_cond_broadcast(&lanes->data.filled);
    pthread_cond_broadcast(&lanes->slow.filled);
    pthread_mutex_unlock(&lanes->lock);
    for (lane *each = lanes->threads; each < lanes->threads + lanes->thread_count; each++) {
        if (each->started)
            pthread_join(each->thread, NULL);
        km_frame_runner_free(&each->runner);
    }
    km_frame_runner_free(&lanes->own.runner);
    drop_queue(&lanes->data);
    drop_queue(&lanes->slow);
    pthread_mutex_destroy(&lanes->lock);
    free(lanes);
    *handle = NULL;
}
