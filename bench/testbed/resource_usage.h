// What a rig's processes have used so far. The difference of two readings describes a round.
#pragma once

#include "bench/testbed/testbed.h"

typedef struct {
    struct {
        size_t processes;
        double cpu_seconds;    // Of all of them.
        double resident_bytes; // Of the largest.
    } roles[KM_ROLE_COUNT];
    double dispatched, queue_wait_us;
} km_usage;

// For a remote rig it first waits until the processes' reports have caught up.
KM_RESULT km_usage_read(km_rig *rig, km_usage *out);
