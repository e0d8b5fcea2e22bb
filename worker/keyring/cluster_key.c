#include "worker/keyring/cluster_key.h"

#include <openssl/rand.h>

#include "common/crypto/aead.h"
#include "worker/keys/material.h"

static KM_RESULT generate(const char *type, km_material *out) {
    if (strcmp(type, KM_IMPORT_KEY) != 0)
        return km_random_secret(KM_AEAD_KEY_BYTES, &out->key);
    const km_key_type *rsa = NULL;
    KM_TRY(km_key_type_find(km_span_of("rsa-4096"), &rsa));
    KM_TRY(km_material_generate(rsa, 0, out));
    km_buffer_free(&out->hmac_key);
    return KM_SUCCESS;
}

static KM_RESULT create(km_keyring *keyring, const char *type, uint32_t generation, km_arena *arena,
                        Pb__WrappedVersion **out, km_span *public_key) {
    uint8_t *ids = km_arena_alloc(arena, 2, KM_ID_BYTES);
    if (RAND_bytes(ids, 2 * KM_ID_BYTES) <= 0)
        return km_fail_openssl("draw an id");
    Pb__WrappedVersion *version = km_pb_new(arena, &pb__wrapped_version__descriptor);
    version->version_id = km_pb_bytes((km_span){ids, KM_ID_BYTES});
    version->key_id = km_pb_bytes((km_span){ids + KM_ID_BYTES, KM_ID_BYTES});
    version->number = generation;
    version->type = km_arena_text(arena, km_span_of(type));
    version->backend = KM_SOFTWARE_BACKEND;

    KM_AUTO(km_material) material = {0};
    KM_TRY(generate(type, &material));
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_keyring_wrap(keyring, version, &material, &wrapped));
    version->wrapped = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&wrapped)));
    if (public_key)
        *public_key = km_arena_copy(arena, km_buffer_span(&material.public_key));
    *out = version;
    return KM_SUCCESS;
}

km_status km_cluster_key_create(km_keyring *keyring, const char *type, km_arena *arena, Pb__WrappedVersion **out,
                                km_span *public_key) {
    return create(keyring, type, 1, arena, out, public_key);
}

km_status km_cluster_key_create_next(km_keyring *keyring, const Pb__WrappedVersion *previous, km_arena *arena,
                                     Pb__WrappedVersion **out, km_span *public_key) {
    return create(keyring, previous->type, previous->number + 1, arena, out, public_key);
}

km_status km_cluster_key_unwrap(km_keyring *keyring, const char *type, const Pb__WrappedVersion *version,
                                km_secret *out) {
    // The wrap authenticates the type, so this check holds against whoever sent the version.
    if (!version || strcmp(version->type, type) != 0)
        return km_fail(KM_INVALID, "the cluster's %s key is missing, or another key stands in its place", type);
    KM_AUTO(km_material) material = {0};
    KM_TRY(km_keyring_unwrap(keyring, version, &material));
    *out = km_secret_copy(km_buffer_span(&material.key));
    return KM_SUCCESS;
}
