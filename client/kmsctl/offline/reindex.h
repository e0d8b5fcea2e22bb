// Brings the index of attributes back in line with the keys' records, while the cluster serves.
#pragma once

#include "client/kmsctl/offline/offline.h"

typedef struct {
    uint64_t keys, repaired_keys;
    uint64_t damaged_keys; // Their records fail authentication, so their entries are left as they are.
    int64_t stray_entries; // They belonged to no key.
} km_reindex_result;

KM_RESULT km_reindex(km_offline *offline, km_reindex_result *out);
