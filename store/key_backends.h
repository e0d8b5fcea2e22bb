// Which kinds of worker the cluster's keys need.
#pragma once

#include <stdbool.h>

#include "store/store.h"

typedef struct {
    bool has_keys, has_software_keys; // Enabled ones.
} km_key_backends;

// Needs no keys and checks no MAC, so the answer may guide readiness but nothing that guards a key.
KM_RESULT km_store_read_key_backends(km_store *store, km_key_backends *out);
