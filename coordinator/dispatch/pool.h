// The dispatcher's insides, shared by the files of this folder.
#pragma once

#include <uthash.h>

#include "common/formats/protobuf.h"
#include "common/net/nng/link.h"
#include "coordinator/dispatch/dispatcher.h"
#include "coordinator/loop/fair_queue.h"

// Jobs that are at a worker.
typedef struct km_sent_frame {
    struct km_sent_frame *prev, *next;
    uint64_t id;
    int64_t sent_us;
    uint64_t cost_ns;
    km_cost_class cost_class;
    bool suspect; // Its one job was at a worker that was lost.
    size_t count;
    km_job *jobs[]; // NULL where the deadline has passed.
} km_sent_frame;

typedef enum {
    KM_WORKER_CONNECTED,
    KM_WORKER_INTRODUCED,
    KM_WORKER_WELCOMED,
    KM_WORKER_JOINED,
    KM_WORKER_DISMISSED
} km_worker_stage;

typedef struct km_worker {
    uint32_t peer;
    km_peer origin; // Its address and certificate.
    km_worker_stage stage;
    unsigned ticks_in_stage, silent_ticks;
    km_arena arena;
    Pb__Hello *hello;
    km_status fault;
    bool draining, drained_by_operator, revoked;
    uint64_t cpu_us, resident_bytes;
    UT_hash_handle hh;

    // Once it has joined.
    km_pool *pool;
    struct km_worker *prev, *next;
    uint64_t bit; // For km_job.refused_by.
    bool local;
    struct {
        unsigned frames, jobs_per_frame, in_flight;
    } windows[KM_COST_CLASSES];
    km_sent_frame *flights;
    km_job_list addressed; // Jobs for this worker alone.
    bool has_suspect;
    uint64_t jobs_in_flight, jobs_done, frames_done, frame_time_us;
} km_worker;

typedef struct {
    km_fair_queue queue;
    km_job_list retries;
    uint64_t cost_in_flight_ns;
    uintptr_t last_owner;
    int64_t shared_until_us; // Until then it counts as having several owners.
    // Estimated work done in a unit of time, as measured while there was a backlog.
    double speed;
    uint64_t cost_done_ns;
    bool had_backlog;
} km_backlog;

struct km_pool {
    km_dispatcher *dispatcher;
    km_pool *next;
    char *backend, *group;
    bool is_software, had_workers;
    km_worker *workers; // A ring, turned so that equals take turns.
    size_t usable;
    int64_t deserted_us; // Since when it has had no usable worker.
    km_backlog backlogs[KM_COST_CLASSES];
};

struct km_dispatcher {
    km_loop *loop;
    km_listener *listener;
    km_pool *pools;
    km_timer flush, tick;
    km_buffer frame;
    km_job **gathered;
    uint64_t last_frame_id;
    int64_t ticked_us;
    uint64_t dispatched, queue_wait_us, retried;
};

static inline bool km_worker_usable(const km_worker *worker) {
    return !worker->draining && !worker->drained_by_operator && worker->fault.code == KM_OK;
}

void km_dispatcher_init(km_dispatcher *dispatcher, km_loop *loop);
size_t km_pool_queued(const km_pool *pool);
void km_pool_add(km_pool *pool, km_worker *worker);
// Call it when km_worker_usable may have changed.
void km_pool_recount(km_pool *pool);
// Its jobs are tried elsewhere.
void km_pool_remove(km_worker *worker);
// A frame of this class has come back.
void km_worker_refill(km_worker *worker, km_cost_class cost_class);
// Finishes the jobs of a Done message. An error means that the worker has broken the protocol.
KM_RESULT km_worker_take_done(km_worker *worker, km_span done);
