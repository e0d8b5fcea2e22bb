// Ctrl-C, SIGTERM and SIGHUP only raise a flag. Whatever is running returns KM_CANCELLED, so that clusters are stopped
// and results are written on the ordinary path.
#pragma once

#include <stdatomic.h>

#include "common/base/status.h"

extern atomic_int km_interrupt_signal;

void km_interrupt_catch(void);

static inline bool km_interrupted(void) {
    return atomic_load_explicit(&km_interrupt_signal, memory_order_relaxed) != 0;
}

static inline KM_RESULT km_interrupt_check(void) {
    return km_interrupted() ? km_fail(KM_CANCELLED, "interrupted") : KM_SUCCESS;
}

// Sleeps, but not through an interrupt.
KM_RESULT km_pause(int64_t us);
