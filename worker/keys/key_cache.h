// One thread's cache of unwrapped keys, by version id, within a memory budget. Start with {.budget_bytes = N}.
//
// A hit needs the whole encoded WrappedVersion to match, byte for byte. An id alone proves nothing: it would let a
// sender use a key whose wrap it does not have, or claim other fields for it.
#pragma once

#include "common/base/index.h"
#include "worker/keys/unwrapped_key.h"

typedef struct {
    size_t budget_bytes, used_bytes;
    km_index by_id;
    struct km_key_cache_entry *by_age;
} km_key_cache;

// NULL on a miss. A key lasts until the next add, sweep or free.
km_unwrapped_key *km_key_cache_find(km_key_cache *keys, km_span record, int64_t now_us);
// Starts to bring two keys into the CPU's cache: the place of `later` in the index, and all of `sooner`. Either may be
// empty.
void km_key_cache_prefetch(const km_key_cache *keys, km_span sooner, km_span later);
// Takes the key over and clears *key. It replaces one with the same id, and evicts the least recently used to fit.
km_unwrapped_key *km_key_cache_add(km_key_cache *keys, km_span record, km_unwrapped_key *key, int64_t now_us);
// Wipes the keys that were last used before this time.
void km_key_cache_sweep(km_key_cache *keys, int64_t used_before_us);
void km_key_cache_free(km_key_cache *keys);
