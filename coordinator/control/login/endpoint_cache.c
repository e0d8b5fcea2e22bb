#include "coordinator/control/login/endpoint_cache.h"

#include <pthread.h>

#include "common/base/clock.h"
#include "common/base/memory.h"

enum { FAILURE_SECONDS = 5 };

typedef struct {
    km_arena arena;          // Holds the strings.
    const char *name, *url;  // NULL in an entry that was never used.
    int64_t attempt_time_us; // The stored issuer's, which each write and each fetch of keys changes.
    int64_t put_us;
    km_discovered discovered;
} entry;

struct km_endpoint_cache {
    pthread_mutex_t lock;
    entry entries[KM_MAX_ISSUERS];
};

km_endpoint_cache *km_endpoint_cache_new(void) {
    km_endpoint_cache *cache = KM_NEW(km_endpoint_cache);
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

// The entry with that name, or else the oldest.
static entry *entry_for(km_endpoint_cache *cache, const char *name) {
    entry *oldest = cache->entries;
    for (entry *each = cache->entries; each < cache->entries + KM_MAX_ISSUERS; each++) {
        if (each->name && strcmp(each->name, name) == 0)
            return each;
        if (each->put_us < oldest->put_us)
            oldest = each;
    }
    return oldest;
}

static bool is_current(const entry *found, const km_stored_issuer *stored) {
    if (!found->name || strcmp(found->name, stored->issuer->name) != 0 ||
        strcmp(found->url, stored->issuer->url) != 0 || found->attempt_time_us != stored->attempt_time_us)
        return false;
    return found->discovered.status.code == KM_OK || km_now_us() < found->put_us + FAILURE_SECONDS * KM_US_PER_SECOND;
}

static km_discovered copy_of(const km_discovered *discovered, km_arena *arena) {
    km_discovered copy = {.status = discovered->status};
    if (copy.status.code == KM_OK) {
        copy.endpoints.authorization = km_arena_text(arena, km_span_of(discovered->endpoints.authorization));
        copy.endpoints.token = km_arena_text(arena, km_span_of(discovered->endpoints.token));
    }
    return copy;
}

bool km_endpoint_cache_get(km_endpoint_cache *cache, const km_stored_issuer *stored, km_arena *arena,
                           km_discovered *out) {
    pthread_mutex_lock(&cache->lock);
    const entry *found = entry_for(cache, stored->issuer->name);
    bool is_hit = is_current(found, stored);
    if (is_hit)
        *out = copy_of(&found->discovered, arena);
    pthread_mutex_unlock(&cache->lock);
    return is_hit;
}

void km_endpoint_cache_put(km_endpoint_cache *cache, const km_stored_issuer *stored, const km_discovered *discovered) {
    pthread_mutex_lock(&cache->lock);
    entry *kept = entry_for(cache, stored->issuer->name);
    km_arena_free(&kept->arena);
    kept->name = km_arena_text(&kept->arena, km_span_of(stored->issuer->name));
    kept->url = km_arena_text(&kept->arena, km_span_of(stored->issuer->url));
    kept->attempt_time_us = stored->attempt_time_us;
    kept->put_us = km_now_us();
    kept->discovered = copy_of(discovered, &kept->arena);
    pthread_mutex_unlock(&cache->lock);
}
