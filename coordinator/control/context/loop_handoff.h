// Lets a database thread have something done on the loop's thread, and wait for it. Since that thread always waits,
// the handoff may live on its stack, and the loop's thread may use its arena from the start until the finish.
#pragma once

#include <semaphore.h>

#include "common/net/loop/loop.h"

typedef struct {
    km_post post;
    sem_t finished;
} km_loop_handoff;

// Has the loop's thread call `run`, which must see to it that the handoff is finished, at once or later.
static inline void km_loop_handoff_start(km_loop_handoff *handoff, km_loop *loop, void (*run)(km_post *post)) {
    handoff->post.run = run;
    sem_init(&handoff->finished, 0, 0);
    km_loop_post(loop, &handoff->post);
}

// On the loop's thread. The handoff, and whatever it is embedded in, may be gone as soon as this returns.
static inline void km_loop_handoff_finish(km_loop_handoff *handoff) {
    sem_post(&handoff->finished);
}

static inline void km_loop_handoff_wait(km_loop_handoff *handoff) {
    while (sem_wait(&handoff->finished) != 0) // A signal interrupts the wait.
        continue;
    sem_destroy(&handoff->finished);
}
