// A connected worker, as the files of this folder share it. Only the loop's thread touches one.
//
// The worker registry owns it: it is made when its connection opens and freed when that closes. In between it is a
// member of a pool from its first good Ready until it is dismissed or leaves. It leaves the pool before it is freed,
// and gives up all its jobs as it does, so nothing refers to a worker that has gone.
#pragma once

#include <uthash.h>

#include "common/formats/protobuf.h"
#include "common/net/nng/link.h"
#include "coordinator/dispatch/pool.h"
#include "coordinator/loop/fair_queue.h"

// A frame in flight: jobs that a worker has been sent and has not answered. The worker's list owns it.
typedef struct km_sent_frame {
    struct km_sent_frame *prev, *next;
    uint64_t id;
    int64_t sent_us;
    uint64_t cost_ns;
    km_cost_class cost_class;
    bool suspect; // Its one job was at a worker that was lost, and may have been the cause.
    size_t count;
    // A job that passes its deadline is finished without waiting for the worker, and may be freed at once. NULL takes
    // its place, so that the outcomes still line up when they come.
    km_job *jobs[];
} km_sent_frame;

// What a worker takes of one cost class.
typedef struct {
    unsigned frames, jobs_per_frame; // The limits that it asked for.
    unsigned in_flight;              // The frames that it has now.
} km_frame_window;

typedef enum {
    KM_WORKER_CONNECTED,  // It has yet to send its Hello.
    KM_WORKER_INTRODUCED, // It has sent its Hello, and waits for a Welcome.
    KM_WORKER_WELCOMED,   // It has yet to answer with a Ready.
    KM_WORKER_JOINED,     // It is a member of a pool.
    KM_WORKER_DISMISSED   // Its connection is about to be closed.
} km_worker_stage;

typedef struct km_worker {
    // The registry keeps these.
    uint32_t peer;
    km_peer origin; // Its address and certificate.
    km_worker_stage stage;
    unsigned ticks_in_stage, silent_ticks;
    km_arena arena; // Holds the Hello.
    Pb__Hello *hello;
    km_status fault;
    bool draining, drained_by_operator, revoked;
    bool local; // It runs on the coordinator's node.
    uint64_t cpu_us, uptime_us, resident_bytes;
    UT_hash_handle hh;

    // These count only while it is a member of a pool.
    km_pool *pool;
    struct km_worker *prev, *next;
    uint64_t bit; // Stands for it in km_job.refused_by.
    km_capability_set announced;
    // It excludes what it lacks and another member has. It gets every other job, even one that it cannot do: when no
    // worker can, the caller should hear why, and only a worker knows that.
    km_consumer consumer;
    km_frame_window windows[KM_COST_CLASSES];
    bool runs_frames_concurrently;
    km_sent_frame *sent_frames;
    km_job_list addressed; // Jobs that wait for this worker alone.
    bool has_suspect;      // It gets one suspect frame at a time, so that one is not blamed for another.
    uint64_t jobs_in_flight, jobs_done, frames_done, frame_time_us;
} km_worker;

// Whether the pool's jobs may be sent to it.
static inline bool km_worker_usable(const km_worker *worker) {
    return !worker->draining && !worker->drained_by_operator && worker->fault.code == KM_OK;
}

// For a job that a worker has had before: whether this one is worth a try.
static inline bool km_worker_may_retry(const km_worker *worker, const km_job *job) {
    return !(job->refused_by & worker->bit) && !km_capability_set_has(&worker->consumer.excluded, job->capability);
}
