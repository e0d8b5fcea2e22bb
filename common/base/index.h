// A hash table for the key caches. Start with {0}.
//
// A look-up among thousands of keys is a series of CPU cache misses. So most buckets here are empty or hold one item,
// and a bucket can be prefetched. uthash has longer chains and no way to prefetch.
#pragma once

#include "common/base/memory.h"

// Each item embeds one.
typedef struct km_indexed {
    struct km_indexed *next;
    uint32_t hash;
} km_indexed;

typedef struct {
    km_indexed **buckets;
    size_t bucket_count; // 0 or a power of two.
    size_t count;
} km_index;

void km_index_add(km_index *index, km_indexed *item, uint32_t hash);
// The item must be in the index.
void km_index_remove(km_index *index, km_indexed *item);
// Does not free the items.
void km_index_free(km_index *index);

// The chain that holds the items with this hash, and perhaps others.
static inline km_indexed *km_index_chain(const km_index *index, uint32_t hash) {
    return index->buckets ? index->buckets[hash & (index->bucket_count - 1)] : NULL;
}

// Starts to bring that bucket into the CPU's cache.
static inline void km_index_prefetch(const km_index *index, uint32_t hash) {
    if (index->buckets)
        km_prefetch(&index->buckets[hash & (index->bucket_count - 1)], 1);
}
