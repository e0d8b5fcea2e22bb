// The coordinator's copy of the row-MAC and audit keys. Workers hand them over, at first and whenever they are
// replaced. Only the loop's thread changes the copy; any thread may read it.
#pragma once

#include <pthread.h>

#include "store/lookup.h"

typedef struct {
    pthread_cond_t replaced;
    pthread_mutex_t lock;       // Guards the rest.
    km_store_keys held;         // Of generation 0 until the first worker joins.
    uint32_t stored_generation; // The database's, when the loop last read it.
    int64_t replaced_us;        // When the loop learned of that generation.
} km_cluster_keys;

void km_cluster_keys_init(km_cluster_keys *keys);

// On the loop's thread, with each cluster record that is read. It returns true when it learns that the keys were
// replaced: no database task that starts from then on uses the old ones, and what was cached under them must go.
bool km_cluster_keys_note_stored(km_cluster_keys *keys, const km_cluster_record *cluster);
// On the loop's thread. Succeeds if the worker has shown the record's keys, which proves that it holds a root key.
// Keys that are new are checked against the record, and then held.
KM_RESULT km_cluster_keys_take(km_cluster_keys *keys, const km_cluster_record *cluster, const Pb__Ready *ready);
// On the loop's thread. KM_UNAVAILABLE once new keys have been missing for longer than a call waits for them.
KM_RESULT km_cluster_keys_check(const km_cluster_keys *keys);

// Before each database task: gives the store the keys, if there are any yet, and lets it wait for newer ones.
void km_cluster_keys_give(km_cluster_keys *keys, km_store *store);
// The caller wipes the copy.
void km_cluster_keys_copy(km_cluster_keys *keys, km_store_keys *out);
