// Holds back the answer to a committed change until every healthy coordinator acts on it. Otherwise a caller could
// rotate a key here and still get the old version elsewhere. Only the loop's thread uses it, so a wait
// occupies no database thread.
#pragma once

#include "common/base/buffer.h"
#include "coordinator/database/watcher.h"
#include "coordinator/loop/job.h"

typedef struct km_acknowledgements km_acknowledgements;

km_acknowledgements *km_acknowledgements_open(km_loop *loop, km_watcher *watcher);
// Finishes the job with the response, now or within a second. `revision` is the change's or a later one, or 0 if that
// could not be read. It takes over the response.
void km_acknowledgements_add(km_acknowledgements *self, km_job *job, int64_t revision, km_buffer *response);
// To be called after each of the watcher's polls.
void km_acknowledgements_review(km_acknowledgements *self);
