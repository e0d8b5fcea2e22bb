// Holds calls back while a coordinator catches up with the database. One that was frozen or stalled for a second may
// have missed changes that others have acknowledged, and its caches would still give the old key or a revoked token.
// If the database does not answer soon, the calls go on from the caches, as they do in any outage.
#pragma once

#include "coordinator/database/watcher.h"
#include "coordinator/loop/job.h"

typedef struct {
    enum { KM_CAUGHT_UP, KM_CATCHING_UP, KM_CUT_OFF } state;
    km_watcher *watcher;
    void (*resume)(km_job *job);
    km_job_list held;
    km_timer timer;
} km_catch_up;

void km_catch_up_init(km_catch_up *self, km_loop *loop, km_watcher *watcher, void (*resume)(km_job *job));
// For a job that arrives after the watcher's lease has ended. False if it should go on at once.
bool km_catch_up_hold(km_catch_up *self, km_job *job);
// To be called after each of the watcher's polls.
void km_catch_up_review(km_catch_up *self);
