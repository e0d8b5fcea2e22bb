// The main thread sets everything up before it starts a thread, and afterwards reaches each only by posts.
#include "coordinator/front_threads.h"

#include <stdatomic.h>
#include <stdio.h>

#include "common/base/thread.h"
#include "common/system/usable_cpus.h"

// The pipeline's one thread is the limit long before this many are busy.
enum { MAX_DEFAULT_THREADS = 16 };

const km_option km_front_threads_options[] = {
    {.name = "front-threads",
     .kind = KM_OPTION_NUMBER,
     .value_name = "N",
     .help = "Threads for clients' I/O, TLS and parsing. By default 1 for up to two usable CPUs, and otherwise one "
             "fewer than there are, up to 16",
     .min = 1,
     .max = 64},
    {0},
};

typedef enum { BUSY, ASKED, QUIET } activity;

// A loop, and the instances of the fronts that run on it.
typedef struct {
    km_loop *loop;
    km_submitter *submitter;
    void *fronts[KM_MAX_FRONTS]; // The state of each of km_fronts. NULL for one that does not run here.
    km_post drain, review, end;
    _Atomic activity activity;
    pthread_t thread;
} front_loop;

struct km_front_threads {
    size_t count;
    front_loop *loops; // The main thread's, and then each front thread's.
};

unsigned km_front_threads_count(const km_options *options) {
    if (km_options_given(options, "front-threads"))
        return (unsigned)km_options_number(options, "front-threads");
    // One CPU is left for the pipeline. With only two, the hand-offs would cost more than the second thread gains.
    return KM_MIN(KM_MAX(km_usable_cpus() - 1, 1), MAX_DEFAULT_THREADS);
}

// ---- What the main thread posts

static void drain_fronts(km_post *post) {
    front_loop *self = KM_CONTAINER(post, front_loop, drain);
    for (size_t i = 0; km_fronts[i]; i++)
        if (self->fronts[i] && km_fronts[i]->drain)
            km_fronts[i]->drain(self->fronts[i]);
}

static void review_activity(km_post *post) {
    front_loop *self = KM_CONTAINER(post, front_loop, review);
    bool busy = false;
    for (size_t i = 0; km_fronts[i]; i++)
        if (self->fronts[i] && km_fronts[i]->is_answering && km_fronts[i]->is_answering(self->fronts[i]))
            busy = true;
    self->activity = busy ? BUSY : QUIET;
}

static void end_loop(km_post *post) {
    event_base_loopbreak(KM_CONTAINER(post, front_loop, end)->loop->base);
}

// ---- Starting

static void *run_loop(void *argument) {
    const front_loop *self = argument;
    event_base_dispatch(self->loop->base);
    return NULL;
}

static KM_RESULT open_loop(front_loop *self, bool is_main, const km_front_threads_config *config) {
    *self = (front_loop){.loop = is_main ? config->main_loop : KM_NEW(km_loop),
                         .drain.run = drain_fronts,
                         .review.run = review_activity,
                         .end.run = end_loop};
    if (!is_main)
        KM_TRY(km_loop_open(self->loop));
    self->submitter = km_submitter_open(config->pipeline, self->loop);
    return KM_SUCCESS;
}

static KM_RESULT start_front(km_front_threads *threads, size_t index, const km_front_threads_config *config) {
    const km_front *front = km_fronts[index];
    bool on_main_thread = threads->count == 1 || front->stays_on_main_thread;
    front_loop *first = on_main_thread ? threads->loops : threads->loops + 1;
    front_loop *end = on_main_thread ? first + 1 : threads->loops + threads->count;
    for (front_loop *each = first; each < end; each++) {
        const km_front_context context = {.loop = each->loop,
                                          .submitter = each->submitter,
                                          .pipeline = front->stays_on_main_thread ? config->pipeline : NULL,
                                          .first = first->fronts[index],
                                          .options = config->options,
                                          .memory = config->memory,
                                          .tls = config->tls,
                                          .max_connections = config->ports[index].granted};
        KM_TRY(front->start(&context, &each->fronts[index]));
    }
    return KM_SUCCESS;
}

km_status km_front_threads_start(const km_front_threads_config *config, km_front_threads **out) {
    km_front_threads *threads = KM_NEW(km_front_threads);
    *out = threads;
    threads->count = config->count == 1 ? 1 : 1 + config->count;
    threads->loops = km_alloc(threads->count, sizeof *threads->loops);
    for (size_t i = 0; i < threads->count; i++)
        KM_TRY(open_loop(&threads->loops[i], i == 0, config));
    for (size_t i = 0; km_fronts[i]; i++)
        if (config->ports[i].wanted > 0)
            KM_TRY(start_front(threads, i, config));

    for (size_t i = 1; i < threads->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "km-front-%zu", i - 1);
        KM_TRY(km_thread_start(name, run_loop, &threads->loops[i], &threads->loops[i].thread));
    }
    return KM_SUCCESS;
}

// ---- Ending

void km_front_threads_drain(km_front_threads *threads) {
    for (front_loop *each = threads->loops; each < threads->loops + threads->count; each++)
        km_loop_post(each->loop, &each->drain);
}

bool km_front_threads_check_quiet(km_front_threads *threads) {
    bool all_quiet = true;
    for (front_loop *each = threads->loops; each < threads->loops + threads->count; each++) {
        activity last = atomic_exchange(&each->activity, ASKED);
        all_quiet = all_quiet && last == QUIET;
        if (last != ASKED)
            km_loop_post(each->loop, &each->review);
    }
    return all_quiet;
}

void km_front_threads_join(km_front_threads *threads) {
    for (size_t i = 1; i < threads->count; i++)
        km_loop_post(threads->loops[i].loop, &threads->loops[i].end);
    for (size_t i = 1; i < threads->count; i++)
        pthread_join(threads->loops[i].thread, NULL);
}

void km_front_threads_stop_fronts(km_front_threads *threads) {
    // Calls that the pipeline would refuse may still be on their way to it.
    for (size_t i = 0; i < threads->count; i++)
        if (km_submitter_is_waiting(threads->loops[i].submitter))
            return;
    for (size_t left = threads->count; left > 0; left--)
        for (size_t i = 0; km_fronts[i]; i++)
            if (threads->loops[left - 1].fronts[i])
                km_fronts[i]->stop(threads->loops[left - 1].fronts[i]);
}
