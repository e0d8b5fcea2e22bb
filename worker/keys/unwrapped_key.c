#include "worker/keys/unwrapped_key.h"

#include "common/crypto/key_der.h"
#include "worker/keys/hkdf.h"

static uint64_t next_serial(void) {
    static _Atomic uint64_t last;
    return ++last;
}

static KM_RESULT prepare_pair(km_unwrapped_key *key) {
    key->pair.type = key->type;
    if (key->in_hsm || key->public_only)
        KM_TRY(km_public_key_from_der(km_buffer_span(&key->material.public_key), &key->pair.pkey));
    else if (key->type->family->read_private_key)
        KM_TRY(key->type->family->read_private_key(key->type, km_buffer_span(&key->material.key), &key->pair.pkey));
    else
        KM_TRY(km_private_key_from_der(km_buffer_span(&key->material.key), &key->pair.pkey));
    KM_TRY(km_key_type_check(key->pair.pkey, key->type));

    // Vault derives from the form in which it stores the pair, so Keymill must too.
    return key->derived ? km_raw_key_pair(key->type, key->pair.pkey, &key->derivation_secret) : KM_SUCCESS;
}

// Only a key that encrypts in software needs a working key. HMACs use the material as it is.
static KM_RESULT prepare_symmetric(km_unwrapped_key *key) {
    if (key->in_hsm || !(key->type->uses & (KM_USE_ENCRYPT | KM_USE_OBJECT_ENCRYPT)))
        return KM_SUCCESS;
    km_span secret = km_buffer_span(&key->material.key);
    if (key->type->family->check_key_size(key->type, secret.len).code != KM_OK)
        return km_fail(KM_DATA_LOSS, "a key of type %s cannot have %zu bytes", key->type->name, secret.len);
    if (key->derived)
        return KM_SUCCESS;

    memcpy(key->working_key, secret.data, secret.len);
    key->working_key_serial = next_serial();
    return KM_SUCCESS;
}

static bool is_in_hsm(const Pb__WrappedVersion *version) {
    return strcmp(version->backend, KM_SOFTWARE_BACKEND) != 0;
}

km_status km_version_check_flags(const Pb__WrappedVersion *version, const km_key_type *type) {
    if (version->derived && is_in_hsm(version))
        return km_fail(KM_INVALID, "a key on a card cannot be derived");
    if (type->object_only && !version->is_object)
        return km_fail(KM_INVALID, "only an object can be of type %s", type->name);
    if (version->public_only)
        KM_TRY(km_key_type_check_public_only(type, version->derived));
    return km_key_type_check_derivation(type, version->derived, version->convergent);
}

km_status km_unwrapped_key_refuse_public(const km_unwrapped_key *key, const char *verb) {
    return km_fail(KM_PRECONDITION,
                   "version %u of the key is only a public key, so it cannot %s; 'kmsctl key import-version' adds its "
                   "private key",
                   key->number, verb);
}

km_status km_unwrapped_key_prepare(const Pb__WrappedVersion *version, km_material *material, km_unwrapped_key *out) {
    *out = (km_unwrapped_key){.number = version->number,
                              .exportable = version->exportable,
                              .derived = version->derived,
                              .in_hsm = is_in_hsm(version),
                              .convergent = version->convergent,
                              .public_only = version->public_only,
                              .is_object = version->is_object,
                              .material = *material};
    *material = (km_material){0};

    if (version->version_id.len != KM_ID_BYTES || version->key_id.len != KM_ID_BYTES)
        return km_fail(KM_INVALID, "the ids of a key and a version have 16 bytes each");
    memcpy(out->key_id, version->key_id.data, KM_ID_BYTES);
    memcpy(out->version_id, version->version_id.data, KM_ID_BYTES);

    KM_TRY(km_key_type_find(km_span_of(version->type), &out->type));
    KM_TRY(km_version_check_flags(version, out->type));
    return out->type->is_asymmetric ? prepare_pair(out) : prepare_symmetric(out);
}

void km_unwrapped_key_free(km_unwrapped_key *key) {
    km_key_pair_free(&key->pair);
    km_buffer_free(&key->derivation_secret);
    km_material_free(&key->material);
    km_wipe(key, sizeof *key);
}

static KM_RESULT derive_working_key(km_unwrapped_key *key, km_span context) {
    const km_buffer *secret = key->type->is_asymmetric ? &key->derivation_secret : &key->material.key;
    size_t key_bytes = key->type->key_bytes, nonce_key_bytes = key->convergent ? sizeof key->nonce_key : 0;
    uint8_t derived[sizeof key->working_key + sizeof key->nonce_key] = {0};
    km_status status = km_hkdf_sha256(km_buffer_span(secret), context, derived, key_bytes + nonce_key_bytes);
    memcpy(key->working_key, derived, key_bytes);
    memcpy(key->nonce_key, derived + key_bytes, nonce_key_bytes);
    km_wipe(derived, sizeof derived);
    KM_TRY(status);

    if (!key->type->is_asymmetric) {
        key->working_key_serial = next_serial();
        return KM_SUCCESS;
    }
    km_key_pair_free(&key->pair);
    key->pair =
        (km_key_pair){.type = key->type, .pkey = key->type->family->pair_from_seed(key->type, key->working_key)};
    return key->pair.pkey ? KM_SUCCESS : km_fail_openssl("derive a key");
}

km_status km_unwrapped_key_derive(km_unwrapped_key *key, km_span context) {
    if (!key->derived)
        return km_fail(KM_INVALID, "the key is not derived, so it takes no context");
    if (context.len == 0)
        return km_fail(KM_INVALID, "the key is derived, so it needs a context");
    if (km_span_equal(context, (km_span){key->context, key->context_bytes}))
        return KM_SUCCESS;

    // Cleared first, so that a failure cannot leave the key of one context under the name of another.
    key->context_bytes = 0;
    key->working_key_serial = 0;
    KM_TRY(derive_working_key(key, context));
    if (context.len <= sizeof key->context) {
        memcpy(key->context, context.data, context.len);
        key->context_bytes = context.len;
    }
    return KM_SUCCESS;
}

km_status km_unwrapped_key_verify(km_unwrapped_key *key, const km_signature_scheme *scheme, km_span input,
                                  km_span signature, bool *valid) {
    *valid = false;
    return signature.len > 0 ? key->type->family->verify(&key->pair, scheme, input, signature, valid) : KM_SUCCESS;
}
