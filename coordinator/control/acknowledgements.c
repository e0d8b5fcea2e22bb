#include "coordinator/control/acknowledgements.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "store/applied_revisions.h"

typedef struct pending {
    km_job *job;
    km_buffer response;
    int64_t revision;
    int64_t leases_end_us; // By then a coordinator that has not seen the change knows that it is behind.
    struct pending *prev, *next;
} pending;

struct km_acknowledgements {
    km_watcher *watcher;
    pending *waiting;
    km_timer timer;
};

static void answer(pending *change, bool applied) {
    if (applied)
        change->job->finished(change->job, &(km_status){.code = KM_OK}, km_buffer_span(&change->response));
    else
        km_job_fail(change->job,
                    km_fail(KM_DEADLINE,
                            "the change was made, but the deadline passed before every coordinator had confirmed it"));
    km_buffer_free(&change->response);
    free(change);
}

void km_acknowledgements_review(km_acknowledgements *self) {
    if (!self->waiting)
        return;
    int64_t now_us = self->timer.loop->now_us, next_us = INT64_MAX;
    int64_t applied_everywhere = km_watcher_describe(self->watcher).applied_everywhere;

    // The list is taken away first, because answering a call runs callbacks of its front.
    pending *all = self->waiting, *change, *following;
    self->waiting = NULL;
    DL_FOREACH_SAFE(all, change, following) {
        bool applied = change->revision <= applied_everywhere || change->leases_end_us <= now_us;
        if (applied || change->job->deadline_us <= now_us) {
            answer(change, applied);
        } else {
            DL_APPEND(self->waiting, change);
            next_us = KM_MIN(next_us, KM_MIN(change->leases_end_us, change->job->deadline_us));
        }
    }

    if (self->waiting) {
        km_timer_after(&self->timer, next_us - now_us);
        km_watcher_hurry(self->watcher);
    }
}

void km_acknowledgements_add(km_acknowledgements *self, km_job *job, int64_t revision, km_buffer *response) {
    pending *change = KM_NEW(pending);
    *change = (pending){.job = job,
                        .response = *response,
                        .revision = revision ? revision : INT64_MAX,
                        .leases_end_us = self->timer.loop->now_us + KM_REVISION_LEASE_MS * KM_US_PER_MS};
    *response = (km_buffer){0};
    DL_APPEND(self->waiting, change);
    km_acknowledgements_review(self);
}

static void on_timer(void *self) {
    km_acknowledgements_review(self);
}

km_acknowledgements *km_acknowledgements_open(km_loop *loop, km_watcher *watcher) {
    km_acknowledgements *self = KM_NEW(km_acknowledgements);
    self->watcher = watcher;
    km_timer_init(&self->timer, loop, on_timer, self);
    return self;
}
