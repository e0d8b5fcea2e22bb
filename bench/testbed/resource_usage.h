// What a testbed's processes have used so far. The difference of two readings describes a round.
#pragma once

#include "bench/testbed/testbed.h"
#include "bench/testbed/thread_usage.h"

typedef struct {
    struct {
        size_t processes;
        double cpu_seconds;    // Of all of them.
        double resident_bytes; // Of the largest.
    } roles[KM_SERVER_ROLE_COUNT];
    km_thread_usage threads; // Of the bench, and of the coordinators unless they are remote.
    double dispatched, queue_wait_us;
} km_resource_usage;

// For a remote testbed it first waits until the processes' reports have caught up.
KM_RESULT km_resource_usage_read(km_testbed *testbed, km_resource_usage *out);
