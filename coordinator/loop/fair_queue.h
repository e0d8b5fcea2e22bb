// A queue for each owner, served in turns of equal estimated work (deficit round robin). Start with {0}.
//
// A consumer may exclude some capabilities. The jobs that need those hold up no others: they are passed over, and stay
// first in line for a consumer that can do them. Each kind of consumer keeps turns of its own, so it divides its time
// equally among the owners who have jobs for it. With shared turns, one kind could use up every turn of an owner whose
// jobs only another kind can do.
#pragma once

#include "coordinator/loop/job.h"

enum { KM_CONSUMER_KINDS = 8 };

typedef struct {
    km_capability_set excluded;
    unsigned kind; // The same for consumers that exclude the same. 0 if it excludes nothing.
} km_consumer;

typedef struct {
    struct km_owner_queue *by_owner;
    struct km_owner_queue *turn[KM_CONSUMER_KINDS]; // For each kind, a ring of the owners who have jobs.
    struct km_owner_queue *last_used;
    struct {
        struct km_owner_queue *owner;
        km_job_list *list;
        unsigned kind;
    } peeked;
    size_t owners, count;
    uint64_t cost_ns;
} km_fair_queue;

void km_fair_queue_push(km_fair_queue *queue, uintptr_t owner, km_job *job);
// The job whose turn it is, or NULL.
km_job *km_fair_queue_peek(km_fair_queue *queue);
// The same among the jobs that this consumer does not exclude.
km_job *km_fair_queue_peek_for(km_fair_queue *queue, const km_consumer *consumer);
// Removes the job that the last peek gave.
void km_fair_queue_pop(km_fair_queue *queue);
// The work that one owner has waiting.
uint64_t km_fair_queue_owner_cost_ns(km_fair_queue *queue, uintptr_t owner);
// As km_job_list_take_abandoned. With INT64_MAX it moves every job.
void km_fair_queue_take_abandoned(km_fair_queue *queue, int64_t now_us, km_job_list *out);
