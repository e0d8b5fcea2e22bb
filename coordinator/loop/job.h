// A job is a unit of work that is queued for a worker or run by one. A call's job also holds the call's place in the
// lists where it waits for the database. A job is in at most one list at a time. dispatch/dispatcher.h says who owns
// it.
#pragma once

#include <stdatomic.h>

#include "common/base/span.h"
#include "common/protocol/capability.h"
#include "common/protocol/link_frame.h"

// A key version as frames carry it.
typedef struct {
    km_span record; // An encoded keymill.link.v1.WrappedVersion.
    // The last frame that carried it, and where, so that each frame carries it once.
    uint64_t frame_id;
    uint32_t frame_index;
} km_job_version;

typedef struct km_job km_job;
struct km_job {
    km_job *next;
    // It runs on the loop's thread, and may free the job. `response` lasts only until it returns.
    void (*finished)(km_job *job, const km_status *status, km_span response);
    // Optional. It runs on the loop's thread before the job goes to a further worker, and may change `request`.
    void (*before_retry)(km_job *job);
    km_span request;
    km_job_version *version, *target_version;
    const void *used_when_finished; // Prefetched just before. May be NULL.
    int64_t arrived_us, deadline_us;
    uint32_t cost_ns;         // Estimated work.
    uint32_t reply_bytes;     // Estimated size of the outcome.
    uint64_t refused_by;      // A bit for each worker of its pool that could not serve it.
    km_capability capability; // With 0, any worker may have it.
    uint8_t operation;
    uint8_t cost_class;
    uint8_t workers_lost;
    atomic_bool cancelled; // A front thread may set it at any time.
};

// First in, first out. Start with {0}.
typedef struct {
    km_job *head, *tail;
} km_job_list;

static inline void km_job_list_push(km_job_list *list, km_job *job) {
    job->next = NULL;
    if (list->head)
        list->tail->next = job;
    else
        list->head = job;
    list->tail = job;
}

static inline km_job *km_job_list_pop(km_job_list *list) {
    km_job *job = list->head;
    if (job)
        list->head = job->next;
    return job;
}

// Empties the list and returns what it held. Finish jobs from such a copy, because finishing one may add another.
static inline km_job_list km_job_list_take(km_job_list *list) {
    km_job_list taken = *list;
    *list = (km_job_list){0};
    return taken;
}

static inline bool km_job_abandoned(const km_job *job, int64_t now_us) {
    return job->cancelled || job->deadline_us <= now_us;
}

void km_job_fail(km_job *job, km_status status);
void km_job_list_fail(km_job_list *list, km_status status);
// Moves the jobs that were cancelled or are past their deadline to the end of `out`.
void km_job_list_take_abandoned(km_job_list *list, int64_t now_us, km_job_list *out);
// Finishes such jobs with KM_CANCELLED or KM_DEADLINE. `waited_for` is "a worker" or the like.
void km_job_list_abandon(km_job_list *list, const char *waited_for);
