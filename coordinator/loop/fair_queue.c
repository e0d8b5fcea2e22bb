#include "coordinator/loop/fair_queue.h"

#include <uthash.h>
#include <utlist.h>

#include "common/base/memory.h"

// The estimated work that an owner may have done in one turn.
enum { TURN_NS = 100 * 1000 };

// One owner's jobs of one capability that a consumer has passed over. Moving them here means that no job is passed over
// twice, so a peek costs no more behind a million such jobs than behind one. It lasts as long as its owner's queue.
typedef struct skipped_jobs {
    struct skipped_jobs *next;
    km_capability capability;
    km_job_list jobs;
} skipped_jobs;

// It exists only while the owner has jobs.
typedef struct km_owner_queue {
    uintptr_t owner;
    km_job_list jobs;
    skipped_jobs *skipped; // These all came before `jobs`. NULL unless a consumer has excluded something.
    size_t count;
    uint64_t cost_ns;
    // What is left of its turn. A costly job leaves a debt, which takes several turns to pay.
    int64_t credit_ns[KM_CONSUMER_KINDS];
    struct km_owner_queue *prev[KM_CONSUMER_KINDS], *next[KM_CONSUMER_KINDS];
    UT_hash_handle hh;
} km_owner_queue;

static km_owner_queue *find_owner(km_fair_queue *queue, uintptr_t owner) {
    km_owner_queue *own = queue->last_used;
    if (!own || own->owner != owner)
        HASH_FIND(hh, queue->by_owner, &owner, sizeof owner, own);
    return own;
}

static km_owner_queue *add_owner(km_fair_queue *queue, uintptr_t owner) {
    km_owner_queue *own = KM_NEW(km_owner_queue);
    own->owner = owner;
    HASH_ADD(hh, queue->by_owner, owner, sizeof owner, own);
    for (unsigned kind = 0; kind < KM_CONSUMER_KINDS; kind++) {
        own->credit_ns[kind] = TURN_NS;
        CDL_APPEND2(queue->turn[kind], own, prev[kind], next[kind]);
    }
    queue->owners++;
    return own;
}

static void remove_owner(km_fair_queue *queue, km_owner_queue *own) {
    for (unsigned kind = 0; kind < KM_CONSUMER_KINDS; kind++)
        CDL_DELETE2(queue->turn[kind], own, prev[kind], next[kind]);
    // NOLINTNEXTLINE(clang-analyzer-*): it does not know that the owner is in the table.
    HASH_DEL(queue->by_owner, own);
    queue->owners--;
    queue->last_used = NULL;

    skipped_jobs *each, *following;
    LL_FOREACH_SAFE(own->skipped, each, following) {
        free(each);
    }
    free(own);
}

void km_fair_queue_push(km_fair_queue *queue, uintptr_t owner, km_job *job) {
    km_owner_queue *own = find_owner(queue, owner);
    if (!own)
        own = add_owner(queue, owner);
    queue->last_used = own;

    km_job_list_push(&own->jobs, job);
    own->count++;
    own->cost_ns += job->cost_ns;
    queue->count++;
    queue->cost_ns += job->cost_ns;
}

static void count_removal(km_fair_queue *queue, km_owner_queue *own, const km_job *job) {
    own->count--;
    own->cost_ns -= job->cost_ns;
    queue->count--;
    queue->cost_ns -= job->cost_ns;
}

static bool excludes(const km_consumer *consumer, km_capability capability) {
    return consumer->kind != 0 && km_capability_set_has(&consumer->excluded, capability);
}

static void skip_first_job(km_owner_queue *own) {
    km_job *job = km_job_list_pop(&own->jobs);
    skipped_jobs *skipped;
    LL_SEARCH_SCALAR(own->skipped, skipped, capability, job->capability);
    if (!skipped) {
        skipped = KM_NEW(skipped_jobs);
        skipped->capability = job->capability;
        LL_APPEND(own->skipped, skipped);
    }
    km_job_list_push(&skipped->jobs, job);
}

// The list that begins with the owner's oldest job that is not excluded, or NULL if it has no such job.
static km_job_list *next_list(km_owner_queue *own, const km_consumer *consumer) {
    km_job_list *oldest = NULL;
    for (skipped_jobs *each = own->skipped; each; each = each->next) {
        if (!each->jobs.head || excludes(consumer, each->capability))
            continue;
        if (!oldest || each->jobs.head->arrived_us < oldest->head->arrived_us)
            oldest = &each->jobs;
    }
    if (oldest)
        return oldest;

    while (own->jobs.head && excludes(consumer, own->jobs.head->capability))
        skip_first_job(own);
    return own->jobs.head ? &own->jobs : NULL;
}

km_job *km_fair_queue_peek_for(km_fair_queue *queue, const km_consumer *consumer) {
    unsigned kind = consumer->kind;
    // An owner who is alone takes nothing from anyone, so it runs up no debt.
    if (queue->owners == 1)
        queue->turn[kind]->credit_ns[kind] = TURN_NS;

    size_t passed_over = 0; // Owners in a row who have no job for this consumer.
    while (passed_over < queue->owners) {
        km_owner_queue *own = queue->turn[kind];
        km_job_list *list = next_list(own, consumer);
        if (!list) {
            passed_over++;
        } else if (own->credit_ns[kind] <= 0) {
            own->credit_ns[kind] += TURN_NS;
            passed_over = 0;
        } else {
            queue->peeked.owner = own;
            queue->peeked.list = list;
            queue->peeked.kind = kind;
            return list->head;
        }
        queue->turn[kind] = own->next[kind];
    }
    return NULL;
}

km_job *km_fair_queue_peek(km_fair_queue *queue) {
    static const km_consumer excludes_nothing = {0};
    return km_fair_queue_peek_for(queue, &excludes_nothing);
}

void km_fair_queue_pop(km_fair_queue *queue) {
    km_owner_queue *own = queue->peeked.owner;
    const km_job *job = km_job_list_pop(queue->peeked.list);
    own->credit_ns[queue->peeked.kind] -= job->cost_ns;
    count_removal(queue, own, job);
    if (own->count == 0)
        remove_owner(queue, own);
}

uint64_t km_fair_queue_owner_cost_ns(km_fair_queue *queue, uintptr_t owner) {
    const km_owner_queue *own = find_owner(queue, owner);
    return own ? own->cost_ns : 0;
}

void km_fair_queue_take_abandoned(km_fair_queue *queue, int64_t now_us, km_job_list *out) {
    km_owner_queue *own, *following;
    HASH_ITER(hh, queue->by_owner, own, following) {
        km_job_list abandoned = {0};
        for (skipped_jobs *each = own->skipped; each; each = each->next)
            km_job_list_take_abandoned(&each->jobs, now_us, &abandoned);
        km_job_list_take_abandoned(&own->jobs, now_us, &abandoned);

        while (abandoned.head) {
            km_job *job = km_job_list_pop(&abandoned);
            count_removal(queue, own, job);
            km_job_list_push(out, job);
        }
        if (own->count == 0)
            remove_owner(queue, own);
    }
}
