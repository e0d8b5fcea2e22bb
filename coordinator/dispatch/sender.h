// Takes jobs out of a pool's queues, and sends them in frames to the workers that have room.
#pragma once

#include "coordinator/dispatch/pool_internal.h"

// It builds one frame at a time, so all pools share one.
typedef struct {
    km_listener *listener;
    km_buffer bytes; // Of the frame that is being built,
    km_job **jobs;   // as are these.
    uint64_t last_frame_id;
    uint64_t dispatched, queue_wait_us;
} km_sender;

void km_sender_init(km_sender *sender, km_listener *listener);
// Sends all that the workers' windows allow. It finishes no job: those that it finds abandoned go to that list.
void km_sender_flush(km_sender *sender, km_pool *pool, km_job_list *abandoned);
// Takes a frame that is answered or lost out of the worker's window, and plans a flush unless that can wait.
// The caller finishes or retries the frame's jobs, and frees it.
void km_sender_release_frame(km_worker *worker, km_sent_frame *sent);
