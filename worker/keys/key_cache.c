#include "worker/keys/key_cache.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/formats/wire.h"

enum { VERSION_ID_FIELD = 1, SYMMETRIC_RECORD_BYTES = 192 };
// Moving an entry touches its neighbours' cache lines, so ages are kept only to the second.
#define AGE_STEP_US KM_US_PER_SECOND

typedef struct km_key_cache_entry {
    km_indexed indexed; // First, so that a chain is one of entries.
    int64_t used_us;
    size_t record_bytes;
    km_unwrapped_key key;
    struct km_key_cache_entry *prev, *next;
    uint8_t record[];
} entry;

static size_t weight_of(const entry *item) {
    // An object's material has no usual size, but is about as large as its record.
    size_t object_bytes = item->key.is_object ? item->record_bytes : 0;
    return sizeof *item + item->record_bytes + object_bytes + item->key.type->memory_bytes;
}

// Ids are random, so they are their own hash.
static uint32_t hash_of(const uint8_t *id) {
    uint32_t words[KM_ID_BYTES / sizeof(uint32_t)];
    memcpy(words, id, KM_ID_BYTES);
    return words[0] ^ words[1] ^ words[2] ^ words[3];
}

static entry *find_id(const km_key_cache *keys, const uint8_t *id) {
    entry *found = (entry *)km_index_chain(&keys->by_id, hash_of(id));
    while (found && memcmp(found->key.version_id, id, KM_ID_BYTES) != 0)
        found = (entry *)found->indexed.next;
    return found;
}

// NULL if the record has none.
static inline const uint8_t *id_in(km_span record) {
    for (km_field field; km_wire_take(&record, &field);)
        if (field.number == VERSION_ID_FIELD)
            return field.bytes.len == KM_ID_BYTES ? field.bytes.data : NULL;
    return NULL;
}

static void evict(km_key_cache *keys, entry *item) {
    if (!keys->by_age)
        km_panic("the cache of ready keys lost an entry");
    keys->used_bytes -= weight_of(item);
    km_index_remove(&keys->by_id, &item->indexed);
    DL_DELETE(keys->by_age, item);
    km_unwrapped_key_free(&item->key);
    free(item);
}

void km_key_cache_prefetch(const km_key_cache *keys, km_span sooner, km_span later) {
    const uint8_t *id = id_in(later);
    if (id)
        km_index_prefetch(&keys->by_id, hash_of(id));
    id = id_in(sooner);
    const entry *likely = id ? (entry *)km_index_chain(&keys->by_id, hash_of(id)) : NULL;
    if (likely) {
        km_prefetch(likely, offsetof(entry, key.pair));
        km_prefetch(likely->record, SYMMETRIC_RECORD_BYTES);
    }
}

km_unwrapped_key *km_key_cache_find(km_key_cache *keys, km_span record, int64_t now_us) {
    const uint8_t *id = id_in(record);
    entry *found = id ? find_id(keys, id) : NULL;
    if (!found || !km_span_equal((km_span){found->record, found->record_bytes}, record))
        return NULL;
    if (now_us - found->used_us >= AGE_STEP_US) {
        found->used_us = now_us;
        DL_DELETE(keys->by_age, found);
        DL_APPEND(keys->by_age, found);
    }
    return &found->key;
}

km_unwrapped_key *km_key_cache_add(km_key_cache *keys, km_span record, km_unwrapped_key *key, int64_t now_us) {
    entry *added = km_alloc(1, sizeof *added + record.len);
    added->used_us = now_us;
    added->record_bytes = record.len;
    memcpy(added->record, record.data, record.len);
    added->key = *key;
    km_wipe(key, sizeof *key);

    entry *older = find_id(keys, added->key.version_id);
    if (older)
        evict(keys, older);
    while (keys->by_age && keys->used_bytes + weight_of(added) > keys->budget_bytes)
        evict(keys, keys->by_age);
    keys->used_bytes += weight_of(added);
    km_index_add(&keys->by_id, &added->indexed, hash_of(added->key.version_id));
    DL_APPEND(keys->by_age, added);
    return &added->key;
}

void km_key_cache_sweep(km_key_cache *keys, int64_t used_before_us) {
    while (keys->by_age && keys->by_age->used_us < used_before_us)
        evict(keys, keys->by_age);
}

void km_key_cache_free(km_key_cache *keys) {
    km_key_cache_sweep(keys, INT64_MAX);
    km_index_free(&keys->by_id);
}
