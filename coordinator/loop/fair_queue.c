#include "coordinator/loop/fair_queue.h"

#include <uthash.h>
#include <utlist.h>

#include "common/base/memory.h"

enum { TURN_NS = 100 * 1000 };

typedef struct km_owner_queue {
    uintptr_t owner;
    km_job_list jobs;
    uint64_t cost_ns;
    int64_t credit_ns;
    struct km_owner_queue *prev, *next;
    UT_hash_handle hh;
} km_owner_queue;

static km_owner_queue *find(km_fair_queue *queue, uintptr_t owner) {
    km_owner_queue *lane = queue->last_used;
    if (!lane || lane->owner != owner)
        HASH_FIND(hh, queue->by_owner, &owner, sizeof owner, lane);
    return lane;
}

static void remove_lane(km_fair_queue *queue, km_owner_queue *lane) {
    CDL_DELETE(queue->turn, lane);
    // NOLINTNEXTLINE(clang-analyzer-*): it does not know that the lane is in the table.
    HASH_DEL(queue->by_owner, lane);
    queue->owners--;
    queue->last_used = NULL;
    free(lane);
}

void km_fair_queue_push(km_fair_queue *queue, uintptr_t owner, km_job *job) {
    km_owner_queue *lane = find(queue, owner);
    if (!lane) {
        lane = KM_NEW(km_owner_queue);
        lane->owner = owner;
        lane->credit_ns = TURN_NS;
        HASH_ADD(hh, queue->by_owner, owner, sizeof owner, lane);
        CDL_APPEND(queue->turn, lane);
        queue->owners++;
    }
    queue->last_used = lane;
    km_job_list_push(&lane->jobs, job);
    lane->cost_ns += job->cost_ns;
    queue->cost_ns += job->cost_ns;
    queue->count++;
}

km_job *km_fair_queue_peek(km_fair_queue *queue) {
    if (!queue->turn)
        return NULL;
    if (queue->owners == 1)
        queue->turn->credit_ns = TURN_NS;
    while (queue->turn->credit_ns <= 0) {
        queue->turn->credit_ns += TURN_NS;
        queue->turn = queue->turn->next;
    }
    return queue->turn->jobs.head;
}

void km_fair_queue_pop(km_fair_queue *queue) {
    km_owner_queue *lane = queue->turn;
    const km_job *job = km_job_list_pop(&lane->jobs);
    lane->credit_ns -= job->cost_ns;
    lane->cost_ns -= job->cost_ns;
    queue->cost_ns -= job->cost_ns;
    queue->count--;
    if (!lane->jobs.head)
        remove_lane(queue, lane);
}

uint64_t km_fair_queue_owner_cost_ns(km_fair_queue *queue, uintptr_t owner) {
    const km_owner_queue *lane = find(queue, owner);
    return lane ? lane->cost_ns : 0;
}

void km_fair_queue_sift(km_fair_queue *queue, int64_t now_us, km_job_list *out) {
    km_owner_queue *lane, *following;
    HASH_ITER(hh, queue->by_owner, lane, following) {
        km_job_list sifted = {0};
        km_job_list_sift(&lane->jobs, now_us, &sifted);
        for (km_job *job; (job = km_job_list_pop(&sifted));) {
            lane->cost_ns -= job->cost_ns;
            queue->cost_ns -= job->cost_ns;
            queue->count--;
            km_job_list_push(out, job);
        }
        if (!lane->jobs.head)
            remove_lane(queue, lane);
    }
}
