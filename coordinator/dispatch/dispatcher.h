// The pools of workers, and the two timers that drive them: one sends frames, and one enforces deadlines.
//
// The files of this folder depend one way. The worker registry uses dispatcher.c and outcomes.c, those two use
// sender.c, and any of them uses pool.c. A pool that has something to send only sets the flush timer.
//
// Threads. Everything here runs on the loop's thread, so there are no locks. A worker's messages reach that thread
// through an inbox, in order, and so does the news that it has left.
//
// Jobs. Whoever submits a job owns its memory, and keeps it, its request and its key versions alive until `finished`
// has run. Until then the job is in exactly one place: a fair queue, a list of retries, a worker's list of addressed
// jobs, or a frame in flight. It is taken out of that place before it is finished, because `finished` may free it and
// may submit more jobs. Submitting only queues, so it never changes a frame or a pool's members under the caller.
//
// Races. Three things can end a job that is at a worker, and the first one wins:
//   - The worker's Done arrives.
//   - The deadline passes. The job's place in the frame is cleared, and its outcome is skipped when it comes. The frame
//     stays in the window until then, because the worker is still busy with it.
//   - The worker is lost or dismissed. The job is retried, and the registry ignores all that the worker still sends.
//     The worker may have run the job, so a job can run twice. It is finished only once.
// Cancelling a job only sets a flag. A waiting job is then finished by the next flush or tick that meets it, and one
// that is in flight gets its outcome as usual.
#pragma once

#include "common/net/loop/loop.h"
#include "common/net/nng/link.h"
#include "coordinator/dispatch/pool.h"

typedef struct km_dispatcher km_dispatcher;

// It lasts as long as the process, and so do its pools. `listener` is the one that workers connect to.
km_dispatcher *km_dispatcher_new(km_loop *loop, km_listener *listener);

// Makes the pool if it is new.
km_pool *km_dispatcher_pool(km_dispatcher *dispatcher, const char *backend, const char *group);
// NULL if no worker or key has ever named it.
km_pool *km_dispatcher_find_pool(km_dispatcher *dispatcher, const char *backend, const char *group);
// The pool after this one, or the first for NULL. NULL after the last.
const km_pool *km_dispatcher_next_pool(const km_dispatcher *dispatcher, const km_pool *pool);

// Sums over all pools.
typedef struct {
    size_t queued;
    uint64_t dispatched, queue_wait_us, retried; // Since the process started.
} km_dispatcher_stats;

km_dispatcher_stats km_dispatcher_get_stats(const km_dispatcher *dispatcher);
