#include "worker/ready_keys.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#include "common/clock.h"
#include "common/wire.h"

// What OpenSSL and malloc hold for a key beyond its entry, with every context made. Measured on OpenSSL 3.0.
enum { SYMMETRIC_BYTES = 1400, ASYMMETRIC_BYTES = 8192, RSA_BYTES_PER_BIT = 6 };
enum { VERSION_ID_FIELD = 1 };
// Moving an entry touches its neighbours' cache lines, so ages are kept only to the second.
#define AGE_STEP_US KM_US_PER_SECOND

typedef struct km_ready_key {
    UT_hash_handle hh;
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
static unsigned hash_of(const uint8_t *id) {
    unsigned words[KM_ID_BYTES / sizeof(unsigned)];
    memcpy(words, id, KM_ID_BYTES);
    return words[0] ^ words[1] ^ words[2] ^ words[3];
}

static entry *find_id(const km_ready_keys *keys, const uint8_t *id) {
    entry *found = NULL;
    unsigned hash = hash_of(id);
    HASH_FIND_BYHASHVALUE(hh, keys->by_id, id, KM_ID_BYTES, hash, found);
    return found;
}

static void evict(km_ready_keys *keys, entry *item) {
    if (!keys->by_id || !keys->by_age)
        km_panic("the cache of ready keys lost an entry");
    keys->used_bytes -= weight_of(item);
    HASH_DELETE(hh, keys->by_id, item);
    DL_DELETE(keys->by_age, item);
    km_key_free(&item->key);
    free(item);
}

km_key *km_ready_keys_find(km_ready_keys *keys, km_span record, int64_t now_us) {
    km_field field = {0};
    for (km_span rest = record; field.number != VERSION_ID_FIELD;)
        if (!km_wire_take(&rest, &field))
            return NULL;
    entry *found = field.bytes.len == KM_ID_BYTES ? find_id(keys, field.bytes.data) : NULL;
    if (!found || found->record_bytes != record.len || CRYPTO_memcmp(found->record, record.data, record.len) != 0)
        return NULL;
    if (now_us - found->used_us >= AGE_STEP_US) {
        found->used_us = now_us;
        DL_DELETE(keys->by_age, found);
        DL_APPEND(keys->by_age, found);
    }
    return &found->key;
}

km_key *km_ready_keys_add(km_ready_keys *keys, km_span record, km_key *key, int64_t now_us) {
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
    unsigned hash = hash_of(added->key.version_id);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, keys->by_id, added->key.version_id, KM_ID_BYTES, hash, added);
    DL_APPEND(keys->by_age, added);
    return &added->key;
}

void km_ready_keys_sweep(km_ready_keys *keys, int64_t used_before_us) {
    while (keys->by_age && keys->by_age->used_us < used_before_us)
        evict(keys, keys->by_age);
}

void km_ready_keys_free(km_ready_keys *keys) {
    km_ready_keys_sweep(keys, INT64_MAX);
}
