// One lane's cache of ready keys, by version id, within a memory budget. Start with {.budget_bytes = N}.
//
// A hit needs the whole encoded WrappedVersion to match, byte for byte. An id alone proves nothing: it would let a
// sender use a key whose wrap it does not have, or claim other fields for it.
#pragma once

#include "common/base/index.h"
#include "worker/keys/unwrapped_key.h"

typedef struct {
    size_t budget_bytes, used_bytes;
    km_index by_id;
    struct km_ready_key *by_age;
} km_ready_keys;

// NULL on a miss. A key lasts until the next add, sweep or free.
km_key *km_ready_keys_find(km_ready_keys *keys, km_span record, int64_t now_us);
// Starts to bring two keys into the CPU's cache: the place of `later` in the index, and all of `sooner`. Either may be
// empty.
void km_ready_keys_prefetch(const km_ready_keys *keys, km_span sooner, km_span later);
// Takes the key over and clears *key. It replaces one with the same id, and evicts the least recently used to fit.
km_key *km_ready_keys_add(km_ready_keys *keys, km_span record, km_key *key, int64_t now_us);
// Wipes the keys that were last used before this time.
void km_ready_keys_sweep(km_ready_keys *keys, int64_t used_before_us);
void km_ready_keys_free(km_ready_keys *keys);
