#include "worker/engine/thread_pool.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/thread.h"

enum { MAX_WAITING_FRAMES = 1024, MAX_DATA_THREADS = 256 };
#define MAX_WAITING_BYTES KM_MIB(32)
#define BACKGROUND_CACHE_BYTES KM_KIB(256)
// If no symmetric frame has come for this long, asymmetric frames have nothing to make way for, and are spared the
// change of thread.
#define EXPECT_CHEAP_US (60 * KM_US_PER_SECOND)
#define HOUSEKEEPING_US KM_US_PER_SECOND
// This leaves it a quarter of a busy core, so that generating RSA-4096 still meets its deadline under full load.
enum { BACKGROUND_NICENESS = 5 };
// Symmetric keys get a third of the cache: they are small, and quick to unwrap again.
enum { SYMMETRIC_CACHE_DIVISOR = 3 };

// It owns the message, and `work` points into that.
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

// A frame runner, and the thread that serves a queue with it.
typedef struct {
    km_thread_pool *owner;
    queue *source; // NULL for `receivers`, which has no thread of its own.
    km_frame_runner *runner;
    // Held while the runner is used. Each coordinator's frames may be received on another thread, and those threads use
    // both `receivers` and the first data thread's runner.
    pthread_mutex_t running;
    pthread_t thread;
    bool started;
} executor;

struct km_thread_pool {
    km_thread_pool_config config;
    pthread_mutex_t lock; // For the queues and `stopping`. No thread holds it while it runs a frame.
    queue data, background;
    bool stopping;
    executor receivers; // For the threads that receive frames. An HSM may block, so with one this has no runner.
    atomic_uint unanswered;
    _Atomic int64_t last_frame_us, expect_cheap_until_us;
    size_t thread_count;
    executor threads[]; // The data threads, then the background thread.
};

static void answer(km_thread_pool *pool, frame *received, const km_status *status, km_span reply) {
    pool->config.answer(pool->config.context, received->origin, status, reply);
    km_message_free(&received->message);
    atomic_store_explicit(&pool->last_frame_us, km_now_us(), memory_order_relaxed);
    pool->unanswered--;
}

static void run_frame(executor *self, frame *received) {
    km_thread_pool *pool = self->owner;
    km_span reply = {0};
    pthread_mutex_lock(&self->running);
    km_status status = km_frame_runner_run(self->runner, received->keyring, received->work, &reply);
    answer(pool, received, &status, reply);
    km_frame_runner_finish(self->runner);
    pthread_mutex_unlock(&self->running);
}

static void sweep(executor *self) {
    pthread_mutex_lock(&self->running);
    km_frame_runner_sweep(self->runner, km_now_us() - self->owner->config.key_idle_us);
    pthread_mutex_unlock(&self->running);
}

static void probe(executor *self) {
    const km_thread_pool_config *config = &self->owner->config;
    if (config->instance->backend->probe) {
        config->instance->backend->probe(
            &(km_backend_thread){.state = config->instance->state, .index = self->runner->workspace.thread.index});
        config->probed(config->context);
    }
}

// Waits for a frame until this time, and leaves *out NULL if none came. False once the pool is stopping.
static bool take(km_thread_pool *pool, queue *source, int64_t until_us, frame **out) {
    pthread_mutex_lock(&pool->lock);
    while (!source->waiting && !pool->stopping && km_now_us() < until_us)
        km_thread_wait_until(&source->filled, &pool->lock, until_us);

    bool running = !pool->stopping;
    *out = running ? source->waiting : NULL;
    if (*out) {
        DL_DELETE(source->waiting, *out);
        source->count--;
        source->bytes -= (*out)->work.len;
    }
    pthread_mutex_unlock(&pool->lock);
    return running;
}

static void *thread_main(void *argument) {
    executor *self = argument;
    km_thread_pool *pool = self->owner;
    bool in_background = self->source == &pool->background;
    // On Linux a priority is the thread's own. An HSM's thread keeps its priority: it only waits, and holds the HSM
    // while it does.
    if (in_background && !pool->config.instance->backend->is_hsm)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + BACKGROUND_NICENESS);

    int64_t due_us = km_now_us() + HOUSEKEEPING_US;
    frame *next = NULL;
    while (take(pool, self->source, due_us, &next)) {
        if (next)
            run_frame(self, next);
        free(next);

        if (km_now_us() >= due_us) {
            sweep(self);
            if (in_background)
                probe(self);
            due_us = km_now_us() + HOUSEKEEPING_US;
        }
    }
    return NULL;
}

static void init_executor(km_thread_pool *pool, executor *self, queue *source, unsigned thread_index,
                          size_t cache_bytes) {
    *self = (executor){.owner = pool,
                       .source = source,
                       .running = PTHREAD_MUTEX_INITIALIZER,
                       .runner = km_frame_runner_new(pool->config.instance, thread_index, cache_bytes)};
}

static km_thread_pool *new_pool(const km_thread_pool_config *config, unsigned data_threads) {
    km_thread_pool *pool = km_alloc(1, sizeof *pool + (data_threads + 1) * sizeof(executor));
    pool->config = *config;
    pool->thread_count = data_threads + 1;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->data.filled, NULL);
    pthread_cond_init(&pool->background.filled, NULL);

    size_t symmetric_bytes = config->instance->backend->is_hsm ? 0 : config->cache_bytes / SYMMETRIC_CACHE_DIVISOR;
    if (symmetric_bytes > 0)
        init_executor(pool, &pool->receivers, NULL, 0, symmetric_bytes);
    for (unsigned i = 0; i < data_threads; i++)
        init_executor(pool, &pool->threads[i], &pool->data, i, (config->cache_bytes - symmetric_bytes) / data_threads);
    init_executor(pool, &pool->threads[data_threads], &pool->background, data_threads, BACKGROUND_CACHE_BYTES);
    return pool;
}

km_status km_thread_pool_start(const km_thread_pool_config *config, km_thread_pool **out) {
    unsigned data_threads = config->instance->info.threads;
    if (data_threads > MAX_DATA_THREADS)
        return km_fail(KM_INVALID, "a worker has at most %d calls in flight on its card", MAX_DATA_THREADS);
    km_thread_pool *pool = new_pool(config, data_threads);
    probe(&pool->threads[data_threads]);

    for (size_t i = 0; i < pool->thread_count; i++) {
        executor *each = &pool->threads[i];
        km_status status = km_thread_start(i < data_threads ? "data" : "background", thread_main, each, &each->thread);
        if (status.code != KM_OK) {
            km_thread_pool_free(&pool);
            return status;
        }
        each->started = true;
    }
    *out = pool;
    return KM_SUCCESS;
}

static bool enqueue(km_thread_pool *pool, queue *target, const frame *received) {
    pthread_mutex_lock(&pool->lock);
    bool fits = target->count < MAX_WAITING_FRAMES && target->bytes + received->work.len <= MAX_WAITING_BYTES;
    if (fits) {
        frame *copy = KM_NEW(frame);
        *copy = *received;
        DL_APPEND(target->waiting, copy);
        target->count++;
        target->bytes += received->work.len;
        pthread_cond_signal(&target->filled);
    }
    pthread_mutex_unlock(&pool->lock);
    return fits;
}

static void refuse_frame(km_thread_pool *pool, frame *received) {
    km_status busy = km_fail(KM_BUSY, "too much work is waiting at the worker; try again");
    KM_AUTO(km_buffer) reply = {0};
    km_status status = km_work_refuse(received->work, &busy, &reply);
    answer(pool, received, &status, km_buffer_span(&reply));
}

void km_thread_pool_submit(km_thread_pool *pool, km_keyring *keyring, km_frame_origin origin, km_message *message,
                           km_span work) {
    frame received = {.keyring = keyring, .origin = origin, .message = message, .work = work};
    pool->unanswered++;

    km_cost_class cost_class = km_work_class(work);
    bool may_run_here = pool->receivers.runner != NULL;
    if (may_run_here && cost_class == KM_COST_SYMMETRIC) {
        pool->expect_cheap_until_us = km_now_us() + EXPECT_CHEAP_US;
        run_frame(&pool->receivers, &received);
        return;
    }
    if (may_run_here && cost_class == KM_COST_ASYMMETRIC && km_now_us() > pool->expect_cheap_until_us) {
        // It borrows the data thread's runner, whose cache has the asymmetric keys.
        run_frame(&pool->threads[0], &received);
        return;
    }

    queue *target = cost_class == KM_COST_GENERATION ? &pool->background : &pool->data;
    if (!enqueue(pool, target, &received))
        refuse_frame(pool, &received);
}

bool km_thread_pool_busy_since(km_thread_pool *pool, int64_t since_us) {
    return pool->unanswered > 0 || pool->last_frame_us > since_us;
}

void km_thread_pool_sweep(km_thread_pool *pool) {
    if (pool->receivers.runner)
        sweep(&pool->receivers);
}

static void drop_queue(queue *source) {
    for (frame *received = source->waiting, *next = NULL; received; received = next) {
        next = received->next;
        km_message_free(&received->message);
        free(received);
    }
    pthread_cond_destroy(&source->filled);
}

void km_thread_pool_free(km_thread_pool **handle) {
    km_thread_pool *pool = *handle;
    if (!pool)
        return;

    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->data.filled);
    pthread_cond_broadcast(&pool->background.filled);
    pthread_mutex_unlock(&pool->lock);

    for (executor *each = pool->threads; each < pool->threads + pool->thread_count; each++) {
        if (each->started)
            pthread_join(each->thread, NULL);
        km_frame_runner_free(&each->runner);
    }
    km_frame_runner_free(&pool->receivers.runner);

    drop_queue(&pool->data);
    drop_queue(&pool->background);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
    *handle = NULL;
}
