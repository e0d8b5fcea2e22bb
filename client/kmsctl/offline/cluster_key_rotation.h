// Replacing the cluster's own keys while it serves.
#pragma once

#include "client/kmsctl/offline/offline.h"

typedef struct {
    uint32_t generation;
    uint64_t rows;    // Those that are under the new row-MAC key.
    uint64_t refused; // Those that failed under the old one. They were left as they are, and named on standard error.
    int64_t first_audit_sequence;
} km_cluster_key_rotation;

// It is one transaction, so it may be killed: the cluster then has all of the old keys or all of the new ones.
KM_RESULT km_rotate_cluster_keys(km_offline *offline, km_cluster_key_rotation *out);
