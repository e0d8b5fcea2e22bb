// A bounded cache of database rows. Misses for one id share a look-up, and a row that is missing is never cached.
//
// Threads. Only `read` runs on a database thread. All else runs on the loop's, so no reference count is atomic.
//
// References. A value is freed when its last reference is dropped. These hold one:
//   - the cache, until the value is invalidated, evicted or replaced;
//   - a call, from when it finds the value until it ends. That keeps the key versions of its job alive;
//   - a caller, for the principal and the key that it used last.
// So a value can outlive its place in the cache. It is then `stale`: a call that already has it may finish with it, but
// no new call may begin with it. A value that has left the cache does not count against max_bytes.
//
// Races. A row can change while a database thread reads it, and a job can ask while that read is under way.
//   - If the row is invalidated during the read, the result may be older than the change. It is not cached. The jobs
//     that asked before the read began get it all the same, marked stale, because the change came after they asked.
//     The row is read again for those that asked later.
//   - If a job asks during the read, its caller may already have seen a newer row on another coordinator. The job gets
//     the value with `fresh` false, and can ask again if the value lacks what it needs. If the row was not found, it is
//     read again for the job.
#pragma once

#include "coordinator/database/threads.h"
#include "coordinator/loop/job.h"

// The head of every cached value. A changed row gets a new value, so what a value says of its row never changes.
typedef struct km_cached km_cached;
struct km_cached {
    void (*release)(km_cached *value);
    size_t bytes;
    unsigned references;
    bool stale; // It has left the cache: look again before starting anything new with it.
    bool used;  // Its users set this, and eviction clears it each time that it passes.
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
    size_t usual_bytes; // How much of a value is prefetched.
    size_t max_bytes;
    size_t max_lookups; // How many may wait for a database thread.
} km_cache_config;

typedef struct km_cache km_cache;

KM_RESULT km_cache_open(km_database *database, const km_cache_config *config, km_cache **out);
// NULL on a miss. It takes no reference: hold the value to keep it after returning to the loop.
km_cached *km_cache_get(km_cache *cache, km_span id);
// The same for up to KM_CACHE_MANY ids. It is faster, because their CPU cache misses overlap.
enum { KM_CACHE_MANY = 16 };
void km_cache_get_many(km_cache *cache, const km_span *ids, size_t count, km_cached **values);
// Reads the row, whether or not it is cached, and resumes the job later. Owners' look-ups take turns.
// A job that is cancelled or passes its deadline meanwhile is finished, and not resumed.
KM_RESULT km_cache_look_up(km_cache *cache, km_span id, uintptr_t owner, km_job *job);
// Drops the value. If it was in use it is read again at once, so that it is there should the database go down.
void km_cache_invalidate(km_cache *cache, km_span id);
// Likewise for every value that matches.
typedef bool km_cache_filter(const km_cached *value, const void *argument);
void km_cache_invalidate_where(km_cache *cache, km_cache_filter *matches, const void *argument);
// Drops everything, and reads nothing again.
void km_cache_flush(km_cache *cache);
size_t km_cache_count(const km_cache *cache);
