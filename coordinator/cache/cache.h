// A bounded cache of database rows, filled off the loop. Misses for one id share a look-up, and are never cached.
#pragma once

#include "coordinator/database/threads.h"
#include "coordinator/loop/job.h"

// The head of every cached value. A value never changes; whoever holds a reference may go on using it.
typedef struct km_cached km_cached;
struct km_cached {
    void (*release)(km_cached *value);
    size_t bytes;
    unsigned references;
    bool stale; // It has left the cache: look again before starting anything new with it.
    bool used;  // Since eviction last passed it.
};

static inline void km_cached_hold(km_cached *value) {
    value->references++;
}

static inline void km_cached_drop(km_cached *value) {
    if (value && --value->references == 0)
        value->release(value);
}

typedef struct {
    // On a database thread: reads the row into the arena.
    KM_RESULT (*read)(km_store *store, km_span id, km_arena *arena, void **row);
    // Makes the value, with no reference yet.
    KM_RESULT (*build)(void *context, km_span id, const void *row, km_cached **out);
    // Continues a job that waited. `value` is NULL on failure. `fresh` says that the row was read after the job asked.
    void (*resume)(km_job *job, const km_status *status, km_cached *value, bool fresh);
    void *context;
    size_t usual_bytes; // Of a value. So much is prefetched.
    size_t max_bytes;
    size_t max_lookups; // Waiting at once.
} km_cache_config;

typedef struct km_cache km_cache;

KM_RESULT km_cache_open(km_database *database, const km_cache_config *config, km_cache **out);
// NULL on a miss.
km_cached *km_cache_get(km_cache *cache, km_span id);
// The same for up to KM_CACHE_MANY ids, waiting for memory once instead of for each.
enum { KM_CACHE_MANY = 16 };
void km_cache_get_many(km_cache *cache, const km_span *ids, size_t count, km_cached **values);
// Reads the row, whether or not it is cached, and resumes the job later. Owners' look-ups take turns.
KM_RESULT km_cache_look_up(km_cache *cache, km_span id, uintptr_t owner, km_job *job);
// Drops the value. If it was in use it is read again at once, so that it is there should the database go down.
void km_cache_invalidate(km_cache *cache, km_span id);
// Likewise for every value that matches.
typedef bool km_cache_filter(const km_cached *value, const void *argument);
void km_cache_invalidate_where(km_cache *cache, km_cache_filter *matches, const void *argument);
// Drops everything, and reads nothing again.
void km_cache_flush(km_cache *cache);
size_t km_cache_count(const km_cache *cache);
