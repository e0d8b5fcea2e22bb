#include "worker/keys/unwrapped_key.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rsa.h>
#include <stdlib.h>

#include "common/crypto/import_wrap.h"
#include "common/crypto/key_der.h"

KM_OPENSSL_TYPE(EVP_KDF, EVP_KDF_free)
KM_OPENSSL_TYPE(EVP_KDF_CTX, EVP_KDF_CTX_free)

enum { ED25519_BYTES = 32 };

struct km_pkey_contexts {
    EVP_PKEY_CTX *contexts[KM_PKEY_USE_COUNT];
    km_signature_scheme schemes[KM_PKEY_USE_COUNT];
};

static uint64_t next_keying(void) {
    static _Atomic uint64_t last;
    return ++last;
}

// A derived Ed25519 key's secret is the seed and then the public key, as Vault stores it.
static KM_RESULT keep_ed25519_secret(km_unwrapped_key *key) {
    size_t len = ED25519_BYTES;
    if (EVP_PKEY_get_raw_private_key(key->pkey, key->working_key, &len) <= 0)
        return km_fail_openssl("reading an ed25519 key");
    km_buffer_append(&key->derivation_secret, KM_SPAN(key->working_key));
    return km_unwrapped_key_raw_public(key, &key->derivation_secret);
}

static KM_RESULT parse_material(km_unwrapped_key *key) {
    km_span secret = km_buffer_span(&key->material.key);
    if (km_key_type_is_asymmetric(key->type)) {
        KM_TRY(key->on_card ? km_public_key_from_der(km_buffer_span(&key->material.public_key), &key->pkey)
                            : km_private_key_from_der(secret, &key->pkey));
        KM_TRY(km_key_type_check(key->pkey, key->type));
        return key->derived ? keep_ed25519_secret(key) : KM_SUCCESS;
    }
    if (key->on_card || key->type->family == KM_FAMILY_HMAC)
        return KM_SUCCESS;
    if (secret.len != km_key_type_bytes(key->type))
        return km_fail(KM_DATA_LOSS, "a key of type %s cannot have %zu bytes", key->type->name, secret.len);
    if (key->derived)
        return KM_SUCCESS;
    memcpy(key->working_key, secret.data, secret.len);
    key->keying = next_keying();
    return KM_SUCCESS;
}

km_status km_key_check_derivable(const km_key_type *type, bool on_card) {
    if (on_card)
        return km_fail(KM_INVALID, "a key on a card cannot be derived");
    if (!(type->uses & KM_USE_DERIVE))
        return km_fail(KM_INVALID, "a key of type %s cannot be derived", type->name);
    return KM_SUCCESS;
}

km_status km_unwrapped_key_prepare(const Pb__WrappedVersion *version, km_material *material, km_unwrapped_key *out) {
    *out = (km_unwrapped_key){.number = version->number,
                              .exportable = version->exportable,
                              .derived = version->derived,
                              .on_card = strcmp(version->backend, KM_SOFTWARE_BACKEND) != 0,
                              .material = *material};
    *material = (km_material){0};
    if (version->version_id.len != KM_ID_BYTES || version->key_id.len != KM_ID_BYTES)
        return km_fail(KM_INVALID, "the ids of a key and a version have 16 bytes each");
    memcpy(out->key_id, version->key_id.data, KM_ID_BYTES);
    memcpy(out->version_id, version->version_id.data, KM_ID_BYTES);
    KM_TRY(km_key_type_find(km_span_of(version->type), &out->type));
    if (out->derived)
        KM_TRY(km_key_check_derivable(out->type, out->on_card));
    return parse_material(out);
}

void km_unwrapped_key_free(km_unwrapped_key *key) {
    for (size_t use = 0; key->contexts && use < KM_PKEY_USE_COUNT; use++)
        EVP_PKEY_CTX_free(key->contexts->contexts[use]);
    free(key->contexts);
    EVP_PKEY_free(key->pkey);
    km_buffer_free(&key->derivation_secret);
    km_material_free(&key->material);
    km_wipe(key, sizeof *key);
}

// HKDF-SHA256 with no salt, and the context as its info.
static KM_RESULT derive_working_key(km_unwrapped_key *key, km_span context) {
    const km_buffer *secret = key->type->family == KM_FAMILY_EDDSA ? &key->derivation_secret : &key->material.key;
    const OSSL_PARAM params[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA2-256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, secret->data, secret->len),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)context.data, context.len), OSSL_PARAM_END};
    KM_OPENSSL(EVP_KDF) hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    KM_OPENSSL(EVP_KDF_CTX) run = hkdf ? EVP_KDF_CTX_new(hkdf) : NULL;
    if (!run || EVP_KDF_derive(run, key->working_key, km_key_type_bytes(key->type), params) <= 0)
        return km_fail_openssl("deriving a key");
    if (key->type->family == KM_FAMILY_AEAD) {
        key->keying = next_keying();
        return KM_SUCCESS;
    }
    EVP_PKEY_free(key->pkey);
    key->pkey = EVP_PKEY_new_raw_private_key_ex(NULL, key->type->algorithm, NULL, key->working_key, ED25519_BYTES);
    return key->pkey ? KM_SUCCESS : km_fail_openssl("deriving a key");
}

km_status km_unwrapped_key_derive(km_unwrapped_key *key, km_span context) {
    if (!key->derived)
        return km_fail(KM_INVALID, "the key is not derived, so it takes no context");
    if (context.len == 0)
        return km_fail(KM_INVALID, "the key is derived, so it needs a context");
    if (km_span_equal(context, (km_span){key->context, key->context_bytes}))
        return KM_SUCCESS;
    key->context_bytes = key->keying = 0;
    KM_TRY(derive_working_key(key, context));
    if (context.len <= sizeof key->context) {
        memcpy(key->context, context.data, context.len);
        key->context_bytes = context.len;
    }
    return KM_SUCCESS;
}

static bool init_for_signatures(EVP_PKEY_CTX *context, const km_unwrapped_key *key, km_pkey_use use,
                                const km_signature_scheme *scheme) {
    KM_OPENSSL(EVP_MD) md = EVP_MD_fetch(NULL, scheme->hash->algorithm, NULL);
    if (!md || (use == KM_PKEY_SIGN ? EVP_PKEY_sign_init(context) : EVP_PKEY_verify_init(context)) <= 0 ||
        EVP_PKEY_CTX_set_signature_md(context, md) <= 0)
        return false;
    int salt = scheme->salt_bytes == KM_ANY_SALT ? RSA_PSS_SALTLEN_AUTO : scheme->salt_bytes;
    // The defaults are PKCS#1 v1.5, and for PSS an MGF1 with the message's hash.
    return key->type->family != KM_FAMILY_RSA || !scheme->pss ||
           (EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) > 0 &&
            EVP_PKEY_CTX_set_rsa_pss_saltlen(context, salt) > 0);
}

static bool same_scheme(const km_signature_scheme *a, const km_signature_scheme *b) {
    return a->hash == b->hash && a->pss == b->pss && a->salt_bytes == b->salt_bytes;
}

km_status km_unwrapped_key_context(km_unwrapped_key *key, km_pkey_use use, const km_signature_scheme *scheme,
                                   EVP_PKEY_CTX **out) {
    if (!key->contexts)
        key->contexts = KM_NEW(struct km_pkey_contexts);
    EVP_PKEY_CTX **kept = &key->contexts->contexts[use];
    if (!*kept || (scheme && !same_scheme(scheme, &key->contexts->schemes[use]))) {
        EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key->pkey, NULL);
        if (!context || !(scheme ? init_for_signatures(context, key, use, scheme)
                                 : km_oaep_init(context, km_hash_type_by_id(0), use == KM_PKEY_ENCRYPT))) {
            EVP_PKEY_CTX_free(context);
            return km_fail_openssl("preparing a key for these parameters");
        }
        EVP_PKEY_CTX_free(*kept);
        *kept = context;
        if (scheme)
            key->contexts->schemes[use] = *scheme;
    }
    *out = *kept;
    return KM_SUCCESS;
}

km_status km_unwrapped_key_raw_public(const km_unwrapped_key *key, km_buffer *out) {
    size_t len = ED25519_BYTES;
    if (EVP_PKEY_get_raw_public_key(key->pkey, km_buffer_reserve(out, len), &len) <= 0)
        return km_fail_openssl("reading a public key");
    out->len += len;
    return KM_SUCCESS;
}

km_status km_unwrapped_key_verify(km_unwrapped_key *key, const km_signature_scheme *scheme, km_span input,
                                  km_span signature, bool *valid) {
    if (signature.len == 0) {
        *valid = false;
    } else if (scheme->hash) {
        EVP_PKEY_CTX *context = NULL;
        KM_TRY(km_unwrapped_key_context(key, KM_PKEY_VERIFY, scheme, &context));
        *valid = EVP_PKEY_verify(context, signature.data, signature.len, input.data, input.len) == 1;
    } else {
        KM_OPENSSL(EVP_MD_CTX) context = EVP_MD_CTX_new();
        if (!context || EVP_DigestVerifyInit_ex(context, NULL, NULL, NULL, NULL, key->pkey, NULL) <= 0)
            return km_fail_openssl("starting to verify");
        *valid = EVP_DigestVerify(context, signature.data, signature.len, input.data, input.len) == 1;
    }
    if (!*valid)
        ERR_clear_error();
    return KM_SUCCESS;
}
