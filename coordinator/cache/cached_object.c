#include "coordinator/cache/cached_object.h"

#include "common/base/memory.h"
#include "common/objects/cryptographic_parameters.h"

static KM_RESULT encode_mechanism(const Pb__Key *key, const km_key_type *type, unsigned key_use, km_arena *arena,
                                  km_span *out) {
    km_mechanism mechanism;
    KM_TRY(km_cryptographic_parameters_of_object(KM_ATTRIBUTES_OF(key), type, key_use, arena, &mechanism));
    *out = km_mechanism_encode_in(&mechanism, arena);
    return KM_SUCCESS;
}

static km_span copy_to(uint8_t **at, km_span bytes) {
    km_span copy = {*at, bytes.len};
    if (bytes.len > 0)
        *at = mempcpy(*at, bytes.data, bytes.len);
    return copy;
}

km_cached_object *km_cached_object_new(const Pb__Key *key, const km_key_type *type, bool public_only) {
    KM_AUTO(km_arena) arena = {0};
    km_span hmac_mechanism = {0}, mechanism = {0};
    km_status status = encode_mechanism(key, type, KM_USE_OBJECT_HMAC, &arena, &hmac_mechanism);
    if (status.code == KM_OK)
        status = encode_mechanism(key, type, KM_USE_OBJECT_ENCRYPT, &arena, &mechanism);
    km_span refusal = status.code == KM_OK ? (km_span){0} : km_span_of(status.message);

    size_t bytes = sizeof(km_cached_object) + hmac_mechanism.len + mechanism.len + refusal.len;
    km_cached_object *object = km_alloc(1, bytes);
    object->use = km_object_use_of(key);
    object->public_only = public_only;
    object->bytes = bytes;

    uint8_t *at = object->room;
    object->hmac_mechanism = copy_to(&at, hmac_mechanism);
    object->mechanism = copy_to(&at, mechanism);
    object->refusal = copy_to(&at, refusal);
    return object;
}
