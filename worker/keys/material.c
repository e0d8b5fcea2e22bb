#include "worker/keys/material.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rand.h>

#include "common/crypto/key_der.h"
#include "common/crypto/pkcs8_import.h"

km_status km_random_secret(size_t len, km_buffer *out) {
    if (RAND_priv_bytes(km_buffer_reserve(out, len), (int)len) <= 0)
        return km_fail_openssl("drawing random bytes");
    out->len += len;
    return KM_SUCCESS;
}

static KM_RESULT check_hmac_size(size_t len) {
    if (len < KM_MIN_HMAC_KEY_BYTES || len > KM_MAX_HMAC_KEY_BYTES)
        return km_fail(KM_INVALID, "an HMAC key has %d to %d bytes, not %zu", KM_MIN_HMAC_KEY_BYTES,
                       KM_MAX_HMAC_KEY_BYTES, len);
    return KM_SUCCESS;
}

static KM_RESULT put_pair(const EVP_PKEY *pair, km_material *out) {
    KM_TRY(km_private_key_to_der(pair, &out->key));
    return km_public_key_to_der(pair, &out->public_key);
}

static KM_RESULT generate_pair(const km_key_type *type, km_material *out) {
    KM_OPENSSL(EVP_PKEY)
    pair = type->family == KM_FAMILY_RSA ? EVP_PKEY_Q_keygen(NULL, NULL, type->algorithm, (size_t)type->bits)
                                         : EVP_PKEY_Q_keygen(NULL, NULL, type->algorithm, type->curve);
    return pair ? put_pair(pair, out) : km_fail_openssl("generating a key");
}

km_status km_material_generate(const km_key_type *type, uint32_t size_bytes, km_material *out) {
    if (type->family == KM_FAMILY_HMAC) {
        size_t len = size_bytes ? size_bytes : KM_MIN_HMAC_KEY_BYTES;
        KM_TRY(check_hmac_size(len));
        return km_random_secret(len, &out->key);
    }
    KM_TRY(km_key_type_is_asymmetric(type) ? generate_pair(type, out) : km_random_secret(type->bits / 8, &out->key));
    return km_random_secret(KM_MIN_HMAC_KEY_BYTES, &out->hmac_key);
}

static bool verifies_own_signature(EVP_PKEY *pair) {
    static const uint8_t digest[32] = {1};
    KM_AUTO(km_buffer) signature = {0};
    size_t len = (size_t)EVP_PKEY_get_size(pair);
    uint8_t *bytes = km_buffer_reserve(&signature, len);
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL);
    return context && EVP_PKEY_sign_init(context) > 0 &&
           EVP_PKEY_sign(context, bytes, &len, digest, sizeof digest) > 0 && EVP_PKEY_verify_init(context) > 0 &&
           EVP_PKEY_verify(context, bytes, len, digest, sizeof digest) > 0;
}

static bool halves_belong_together(const km_key_type *type, EVP_PKEY *pair, km_import_check check) {
    if (type->family == KM_FAMILY_RSA && check == KM_IMPORT_CHECK_QUICK)
        return verifies_own_signature(pair);
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL);
    return context && EVP_PKEY_pairwise_check(context) > 0;
}

static KM_RESULT import_pair(const km_key_type *type, km_span der, km_import_check check, km_material *out) {
    KM_OPENSSL(EVP_PKEY) pair = NULL;
    KM_TRY(km_pkcs8_import(der, &pair));
    KM_TRY(km_key_type_check(pair, type));
    // A key whose halves do not belong together would take data that it can never give back.
    if (!halves_belong_together(type, pair, check)) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the %s key is damaged: its numbers do not belong together", type->name);
    }
    // Whatever form the file had, public keys go out in the one that every library reads.
    if (type->curve &&
        (EVP_PKEY_set_utf8_string_param(pair, OSSL_PKEY_PARAM_EC_ENCODING, OSSL_PKEY_EC_ENCODING_GROUP) <= 0 ||
         EVP_PKEY_set_utf8_string_param(pair, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                        OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED) <= 0))
        return km_fail_openssl("naming the key's curve");
    return put_pair(pair, out);
}

km_status km_material_import(const km_key_type *type, km_span key, km_span hmac_key, km_import_check check,
                             km_material *out) {
    if (type->family == KM_FAMILY_HMAC) {
        if (hmac_key.len > 0 && (hmac_key.len != key.len || CRYPTO_memcmp(hmac_key.data, key.data, key.len) != 0))
            return km_fail(KM_INVALID, "a key of type hmac has no second HMAC key");
        KM_TRY(check_hmac_size(key.len));
        km_buffer_append(&out->key, key);
        return KM_SUCCESS;
    }
    if (km_key_type_is_asymmetric(type))
        KM_TRY(import_pair(type, key, check, out));
    else if (key.len == type->bits / 8)
        km_buffer_append(&out->key, key);
    else
        return km_fail(KM_INVALID, "a key of type %s has %u bytes, not %zu", type->name, type->bits / 8, key.len);
    if (hmac_key.len == 0)
        return km_random_secret(KM_MIN_HMAC_KEY_BYTES, &out->hmac_key);
    KM_TRY(check_hmac_size(hmac_key.len));
    km_buffer_append(&out->hmac_key, hmac_key);
    return KM_SUCCESS;
}
