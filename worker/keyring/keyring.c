// Wrapping keys are only ever added, and never move, so the lock covers finding one but not using it.
#include "worker/keyring/keyring.h"

#include <openssl/rand.h>
#include <pthread.h>

#include "common/crypto/aead.h"
#include "common/formats/encoding.h"
#include "worker/process/locked_memory.h"

typedef struct {
    uint8_t id[KM_ID_BYTES], key[KM_AEAD_KEY_BYTES];
} entry;

struct km_keyring {
    pthread_mutex_t lock;
    uint8_t cluster_id[KM_ID_BYTES];
    const entry *current;
    size_t count;
    entry entries[KM_MAX_WRAPPING_KEYS];
};

km_status km_keyring_new(km_span cluster_id, km_keyring **out) {
    if (cluster_id.len != KM_ID_BYTES)
        return km_fail(KM_INVALID, "a cluster's id has 16 bytes, not %zu", cluster_id.len);
    km_keyring *keyring = km_locked_alloc(sizeof *keyring);
    pthread_mutex_init(&keyring->lock, NULL);
    memcpy(keyring->cluster_id, cluster_id.data, KM_ID_BYTES);
    *out = keyring;
    return KM_SUCCESS;
}

void km_keyring_free(km_keyring **keyring) {
    if (*keyring) {
        pthread_mutex_destroy(&(*keyring)->lock);
        km_locked_free(*keyring, sizeof **keyring);
    }
    *keyring = NULL;
}

km_span km_keyring_cluster_id(const km_keyring *keyring) {
    return KM_SPAN(keyring->cluster_id);
}

static const entry *find_locked(const km_keyring *keyring, km_span id) {
    for (size_t i = 0; i < keyring->count; i++)
        if (km_span_equal(id, KM_SPAN(keyring->entries[i].id)))
            return &keyring->entries[i];
    return NULL;
}

static KM_RESULT find(km_keyring *keyring, km_span id, const entry **out) {
    pthread_mutex_lock(&keyring->lock);
    *out = find_locked(keyring, id);
    pthread_mutex_unlock(&keyring->lock);
    if (*out)
        return KM_SUCCESS;
    char hex[2 * KM_ID_BYTES + 1];
    km_hex_format((km_span){id.data, KM_MIN(id.len, KM_ID_BYTES)}, hex);
    return km_fail(KM_UNAVAILABLE, "the wrapping key %s is not sealed under any root key that is present", hex);
}

static KM_RESULT add(km_keyring *keyring, km_span id, km_span key) {
    if (id.len != KM_ID_BYTES || key.len != KM_AEAD_KEY_BYTES)
        return km_fail(KM_DATA_LOSS, "a wrapping key or its id has the wrong size");

    pthread_mutex_lock(&keyring->lock);
    bool known = find_locked(keyring, id) != NULL;
    bool fits = keyring->count < KM_MAX_WRAPPING_KEYS;
    if (!known && fits) {
        entry *added = &keyring->entries[keyring->count++];
        memcpy(added->id, id.data, id.len);
        memcpy(added->key, key.data, key.len);
    }
    pthread_mutex_unlock(&keyring->lock);

    if (!known && !fits)
        return km_fail(KM_PRECONDITION, "a cluster has at most %d wrapping keys", KM_MAX_WRAPPING_KEYS);
    return KM_SUCCESS;
}

km_status km_keyring_add_new(km_keyring *keyring, uint8_t id[KM_ID_BYTES]) {
    KM_AUTO(km_secret) key = km_secret_new(KM_AEAD_KEY_BYTES);
    if (RAND_bytes(id, KM_ID_BYTES) <= 0 || RAND_priv_bytes(key.data, KM_AEAD_KEY_BYTES) <= 0)
        return km_fail_openssl("make a wrapping key");
    KM_TRY(add(keyring, (km_span){id, KM_ID_BYTES}, km_secret_span(&key)));
    return km_keyring_set_current(keyring, (km_span){id, KM_ID_BYTES});
}

km_status km_keyring_unseal(km_keyring *keyring, km_root_key *root, km_span id, km_span sealed) {
    KM_AUTO(km_buffer) key = {0};
    KM_TRY(km_root_key_unseal(root, KM_SPAN(keyring->cluster_id), id, sealed, &key));
    return add(keyring, id, km_buffer_span(&key));
}

km_status km_keyring_seal(km_keyring *keyring, km_root_key *root, km_span id, km_buffer *out) {
    const entry *found = NULL;
    KM_TRY(find(keyring, id, &found));
    return km_root_key_seal(root, KM_SPAN(keyring->cluster_id), id, KM_SPAN(found->key), out);
}

bool km_keyring_has(km_keyring *keyring, km_span id) {
    const entry *found = NULL;
    return find(keyring, id, &found).code == KM_OK;
}

km_status km_keyring_set_current(km_keyring *keyring, km_span id) {
    const entry *found = NULL;
    KM_TRY(find(keyring, id, &found));
    pthread_mutex_lock(&keyring->lock);
    keyring->current = found;
    pthread_mutex_unlock(&keyring->lock);
    return KM_SUCCESS;
}

static km_wrapping_key wrapping_key_of(const km_keyring *keyring, const entry *found) {
    return (km_wrapping_key){
        .cluster_id = KM_SPAN(keyring->cluster_id), .id = KM_SPAN(found->id), .key = KM_SPAN(found->key)};
}

km_status km_keyring_wrap(km_keyring *keyring, const Pb__WrappedVersion *version, const km_material *material,
                          km_buffer *out) {
    pthread_mutex_lock(&keyring->lock);
    const entry *current = keyring->current;
    pthread_mutex_unlock(&keyring->lock);
    if (!current)
        return km_fail(KM_UNAVAILABLE, "no wrapping key is current yet");
    km_wrapping_key key = wrapping_key_of(keyring, current);
    return km_wrap(&key, version, material, out);
}

km_status km_keyring_unwrap(km_keyring *keyring, const Pb__WrappedVersion *version, km_material *out) {
    km_span id = {0};
    KM_TRY(km_wrap_wrapping_key_id(km_pb_span(version->wrapped), &id));
    const entry *found = NULL;
    KM_TRY(find(keyring, id, &found));
    km_wrapping_key key = wrapping_key_of(keyring, found);
    return km_unwrap(&key, version, out);
}

km_status km_keyring_rewrap(km_keyring *keyring, const Pb__WrappedVersion *version, km_buffer *out) {
    KM_AUTO(km_material) material = {0};
    KM_TRY(km_keyring_unwrap(keyring, version, &material));
    return km_keyring_wrap(keyring, version, &material, out);
}
