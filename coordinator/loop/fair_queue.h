// A queue for each owner, served in turns of equal estimated work (deficit round robin). Start with {0}.
#pragma once

#include "coordinator/loop/job.h"

typedef struct {
    struct km_owner_queue *by_owner;
    struct km_owner_queue *turn; // A ring of the lanes, none of them empty.
    struct km_owner_queue *last_used;
    size_t owners, count;
    uint64_t cost_ns;
} km_fair_queue;

void km_fair_queue_push(km_fair_queue *queue, uintptr_t owner, km_job *job);
// The job whose turn it is, or NULL.
km_job *km_fair_queue_peek(km_fair_queue *queue);
// Removes the job that peek just gave.
void km_fair_queue_pop(km_fair_queue *queue);
// The work that one owner has waiting.
uint64_t km_fair_queue_owner_cost_ns(km_fair_queue *queue, uintptr_t owner);
// As km_job_list_sift. With INT64_MAX it moves every job.
void km_fair_queue_sift(km_fair_queue *queue, int64_t now_us, km_job_list *out);
