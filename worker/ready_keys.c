// The budget fixes the number of buckets, so chains stay short. With uthash's longer ones, finding the key took a third
// of the time of a frame whose jobs used 10,000 keys.
#include "worker/ready_keys.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/clock.h"
#include "common/wire.h"

// What OpenSSL and malloc hold for a key beyond its entry, with every context made. Measured on OpenSSL 3.0.
enum { SYMMETRIC_BYTES = 1400, ASYMMETRIC_BYTES = 8192, RSA_BYTES_PER_BIT = 10 };
enum { VERSION_ID_FIELD = 1, SYMMETRIC_RECORD_BYTES = 192, CACHE_LINE_BYTES = 64, BUDGET_BYTES_PER_BUCKET = 1024 };
// Moving an entry touches its neighbours' cache lines, so ages are kept only to the second.
#define AGE_STEP_US KM_US_PER_SECOND

typedef struct km_ready_key {
    struct km_ready_key *same_bucket;
    int64_t used_us;
    size_t record_bytes;
    km_key key;
    struct km_ready_key *prev, *next;
    uint8_t record[];
} entry;

static size_t weight_of(const entry *item) {
    const km_key_type *type = item->key.type;
    size_t own = sizeof *item + item->record_bytes;
    if (!km_key_type_is_asymmetric(type))
        return own + SYMMETRIC_BYTES;
    return own + ASYMMETRIC_BYTES + (type->family == KM_FAMILY_RSA ? type->bits * RSA_BYTES_PER_BIT : 0);
}

// Ids are random, so they are their own hash.
static entry **bucket_of(const km_ready_keys *keys, const uint8_t *id) {
    uint32_t words[KM_ID_BYTES / sizeof(uint32_t)];
    memcpy(words, id, KM_ID_BYTES);
    return &keys->buckets[(words[0] ^ words[1] ^ words[2] ^ words[3]) & (keys->bucket_count - 1)];
}

static entry *find_id(const km_ready_keys *keys, const uint8_t *id) {
    entry *found = *bucket_of(keys, id);
    while (found && memcmp(found->key.version_id, id, KM_ID_BYTES) != 0)
        found = found->same_bucket;
    return found;
}

// NULL if the record has none.
static inline const uint8_t *id_in(km_span record) {
    for (km_field field; km_wire_take(&record, &field);)
        if (field.number == VERSION_ID_FIELD)
            return field.bytes.len == KM_ID_BYTES ? field.bytes.data : NULL;
    return NULL;
}

static void evict(km_ready_keys *keys, entry *item) {
    entry **bucket = bucket_of(keys, item->key.version_id);
    if (!*bucket || !keys->by_age)
        km_panic("the cache of ready keys lost an entry");
    keys->used_bytes -= weight_of(item);
    LL_DELETE2(*bucket, item, same_bucket);
    DL_DELETE(keys->by_age, item);
    km_key_free(&item->key);
    free(item);
}

void km_ready_keys_prefetch(const km_ready_keys *keys, km_span record) {
    const uint8_t *id = keys->buckets ? id_in(record) : NULL;
    const uint8_t *likely = id ? (const uint8_t *)*bucket_of(keys, id) : NULL;
    for (size_t at = 0; likely && at < sizeof(entry) + SYMMETRIC_RECORD_BYTES; at += CACHE_LINE_BYTES)
        __builtin_prefetch(likely + at);
}

km_key *km_ready_keys_find(km_ready_keys *keys, km_span record, int64_t now_us) {
    const uint8_t *id = keys->buckets ? id_in(record) : NULL;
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

km_key *km_ready_keys_add(km_ready_keys *keys, km_span record, km_key *key, int64_t now_us) {
    if (!keys->buckets) {
        for (keys->bucket_count = 1; keys->bucket_count < keys->budget_bytes / BUDGET_BYTES_PER_BUCKET;)
            keys->bucket_count *= 2;
        keys->buckets = km_alloc(keys->bucket_count, sizeof *keys->buckets);
    }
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
    entry **bucket = bucket_of(keys, added->key.version_id);
    LL_PREPEND2(*bucket, added, same_bucket);
    DL_APPEND(keys->by_age, added);
    return &added->key;
}

void km_ready_keys_sweep(km_ready_keys *keys, int64_t used_before_us) {
    while (keys->by_age && keys->by_age->used_us < used_before_us)
        evict(keys, keys->by_age);
}

void km_ready_keys_free(km_ready_keys *keys) {
    km_ready_keys_sweep(keys, INT64_MAX);
    free(keys->buckets);
    keys->buckets = NULL;
}
