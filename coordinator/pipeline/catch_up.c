#include "coordinator/pipeline/catch_up.h"

#include "common/base/clock.h"

enum { MAX_HOLD_MS = 500 };

static void resume_held(km_catch_up *self) {
    km_job_list held = km_job_list_take(&self->held);
    for (km_job *job; (job = km_job_list_pop(&held));)
        self->resume(job);
}

static void give_up(void *context) {
    km_catch_up *self = context;
    if (self->state != KM_CATCHING_UP)
        return;
    self->state = KM_CUT_OFF;
    resume_held(self);
}

void km_catch_up_init(km_catch_up *self, km_loop *loop, km_watcher *watcher, void (*resume)(km_job *job)) {
    *self = (km_catch_up){.watcher = watcher, .resume = resume};
    km_timer_init(&self->timer, loop, give_up, self);
}

bool km_catch_up_hold(km_catch_up *self, km_job *job) {
    if (self->state == KM_CAUGHT_UP) {
        self->state = km_watcher_describe(self->watcher).last_poll_failed ? KM_CUT_OFF : KM_CATCHING_UP;
        km_timer_after(&self->timer, MAX_HOLD_MS * KM_US_PER_MS);
    }
    if (self->state != KM_CATCHING_UP)
        return false;
    km_job_list_push(&self->held, job);
    return true;
}

void km_catch_up_review(km_catch_up *self) {
    if (km_watcher_lease_ended(self->watcher))
        return;
    self->state = KM_CAUGHT_UP;
    resume_held(self);
}
