// The load generator. Replies arrive on libkeymill's threads. In a closed loop the callback submits the next call
// itself and takes no lock; in an open loop the calling thread submits, and callbacks hand their slots back to it.
#include "bench/load/load.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "bench/process/interrupt.h"
#include "common/base/clock.h"
#include "common/base/memory.h"

// How long past its end an open loop goes on sending calls that are overdue.
#define CATCH_UP_NS INT64_C(5000000000)
#define LONGEST_SLEEP_NS INT64_C(100000000)

enum { NAME_BYTES = 32 };

typedef struct slot {
    struct run *run;
    km_client *client;
    struct slot *next_idle;
    const km_load_case *sent;
    int64_t since_ns;
} slot;

typedef struct run {
    const km_workload *workload;
    km_recorder recorder;
    int64_t resubmit_until_ns; // 0 in an open loop.
    const atomic_bool *stop;
    _Atomic uint64_t draws;
    pthread_mutex_t lock; // Guards `idle` and `busy`. The run lives on the stack until `busy` is 0.
    pthread_cond_t changed;
    slot *idle;
    size_t busy;
} run;

static void on_reply(void *context, const km_reply *reply);

static void release(slot *done) {
    run *load = done->run;
    pthread_mutex_lock(&load->lock);
    load->busy--;
    // km_load_run waits for the last slot, and acquire for any slot when none is idle.
    bool awaited = load->busy == 0 || !load->idle;
    done->next_idle = load->idle;
    load->idle = done;
    if (awaited)
        pthread_cond_signal(&load->changed);
    pthread_mutex_unlock(&load->lock);
}

static slot *acquire(run *load) {
    pthread_mutex_lock(&load->lock);
    while (!load->idle)
        pthread_cond_wait(&load->changed, &load->lock);
    slot *next = load->idle;
    load->idle = next->next_idle;
    load->busy++;
    pthread_mutex_unlock(&load->lock);
    return next;
}

// A hash of the draw's number. So the choice looks random, and yet later cases can be prefetched.
static const km_load_case *case_of_draw(const km_workload *workload, uint64_t draw) {
    uint64_t mixed = draw * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(6364136223846793005);
    return &workload->cases[(mixed >> 32) * workload->case_count >> 32];
}

static void submit(slot *next, int64_t since_ns) {
    const km_workload *workload = next->run->workload;
    uint64_t draw = atomic_fetch_add_explicit(&next->run->draws, 1, memory_order_relaxed);
    // With many keys, the generator's own cache misses would be counted against the cluster.
    km_prefetch(case_of_draw(workload, draw + 8), sizeof(km_load_case));
    km_prefetch(case_of_draw(workload, draw + 4)->request.key, NAME_BYTES);
    next->sent = case_of_draw(workload, draw);
    next->since_ns = since_ns;
    km_status status = km_submit(next->client, &next->sent->request, on_reply, next);
    if (status.code != KM_OK) {
        km_recorder_errors(&next->run->recorder, 1, &status);
        release(next);
    }
}

static void on_reply(void *context, const km_reply *reply) {
    slot *done = context;
    run *load = done->run;
    int64_t now_ns = km_now_ns();
    km_span output = km_secret_span(&reply->output);
    if (reply->status.code != KM_OK)
        km_recorder_errors(&load->recorder, 1, &reply->status);
    else if (!km_workload_plausible(load->workload, done->sent, output))
        km_recorder_wrong_reply(&load->recorder);
    else
        km_recorder_reply(&load->recorder, done->since_ns, now_ns, done->sent, output);

    if (now_ns < load->resubmit_until_ns && !km_interrupted() && !(load->stop && *load->stop))
        submit(done, now_ns);
    else
        release(done);
}

static void start_closed_loop(run *load, slot *slots, const km_load_spec *spec) {
    load->resubmit_until_ns = load->recorder.start_ns + spec->duration_us * 1000;
    load->stop = spec->stop;
    load->busy = spec->in_flight;
    for (size_t i = 0; i < spec->in_flight; i++)
        submit(&slots[i], km_now_ns());
}

static void run_open_loop(run *load, slot *slots, const km_load_spec *spec) {
    for (size_t i = 0; i < spec->in_flight; i++) {
        slots[i].next_idle = load->idle;
        load->idle = &slots[i];
    }
    // The default slack of 50 us would be counted as the cluster's latency.
    prctl(PR_SET_TIMERSLACK, 1000UL);

    const int64_t start_ns = load->recorder.start_ns, end_ns = start_ns + spec->duration_us * 1000;
    const uint64_t total = (uint64_t)KM_MAX(spec->rate * (double)spec->duration_us / 1e6, 1);
    uint64_t sent = 0;
    while (!km_interrupted()) {
        int64_t now_ns = km_now_ns();
        int64_t due_ns = sent < total ? start_ns + (int64_t)((double)sent * 1e9 / spec->rate) : end_ns;
        if (due_ns > now_ns) {
            struct timespec pause = {.tv_nsec = KM_MIN(due_ns - now_ns, LONGEST_SLEEP_NS)};
            nanosleep(&pause, NULL);
        } else if (sent == total || now_ns > end_ns + CATCH_UP_NS) {
            km_status late = km_fail(KM_DEADLINE, "calls were never sent: the cluster is far behind the offered rate");
            km_recorder_errors(&load->recorder, total - sent, &late);
            break;
        } else {
            submit(acquire(load), due_ns);
            sent++;
        }
    }
    prctl(PR_SET_TIMERSLACK, 0UL);
}

void km_load_run(const km_workload *workload, const km_load_spec *spec, km_load_result *result) {
    run load = {.workload = workload,
                .draws = (uint64_t)km_now_ns(),
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER};
    slot *slots = km_alloc(spec->in_flight, sizeof *slots);
    for (size_t i = 0; i < spec->in_flight; i++)
        slots[i] = (slot){.run = &load,
                          .client = spec->client_count ? spec->clients[i % spec->client_count] : workload->client};

    km_recorder_start(&load.recorder, spec->duration_us, workload->spec.payload_bytes, result);
    if (spec->rate > 0)
        run_open_loop(&load, slots, spec);
    else
        start_closed_loop(&load, slots, spec);
    pthread_mutex_lock(&load.lock);
    while (load.busy > 0)
        pthread_cond_wait(&load.changed, &load.lock);
    pthread_mutex_unlock(&load.lock);

    km_recorder_finish(&load.recorder, workload);
    free(slots);
}
