// Moving every key version under a new wrapping key while the cluster serves.
#pragma once

#include "client/kmsctl/offline/offline.h"

typedef struct {
    uint64_t versions;
    uint64_t damaged;          // What was left as it is, and named on standard error.
    int64_t old_wrapping_keys; // Those that something still needs.
} km_rewrap_result;

// Needs every root key of the cluster. Each step commits a state in which all keys work, so it may be killed and run
// again.
KM_RESULT km_rewrap_all(km_offline *offline, km_rewrap_result *out);
