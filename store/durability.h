// Whether a commit would outlive a power cut, or the loss of the database's host.
#pragma once

#include "store/store.h"

typedef struct {
    bool fsync;
    int64_t standbys_needed;    // How many a commit waits for. 0 if synchronous_standby_names is empty.
    int64_t standbys_connected; // Of those that the setting names.
} km_durability;

KM_RESULT km_store_read_durability(km_store *store, km_durability *out);
