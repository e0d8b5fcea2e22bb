#include "worker/keys/material.h"

#include <openssl/err.h>
#include <openssl/rand.h>

#include "common/crypto/key_der.h"
#include "common/crypto/key_family.h"
#include "common/crypto/pkcs8_import.h"

km_status km_random_secret(size_t len, km_buffer *out) {
    if (RAND_priv_bytes(km_buffer_reserve(out, len), (int)len) <= 0)
        return km_fail_openssl("draw random bytes");
    out->len += len;
    return KM_SUCCESS;
}

static KM_RESULT put_pair(const km_key_type *type, const EVP_PKEY *pair, km_material *out) {
    if (type->family->write_private_key)
        KM_TRY(type->family->write_private_key(type, pair, &out->key));
    else
        KM_TRY(km_private_key_to_der(pair, &out->key));
    return km_public_key_to_der(pair, &out->public_key);
}

static KM_RESULT generate_key(const km_key_type *type, uint32_t size_bytes, km_material *out) {
    if (type->is_asymmetric) {
        KM_OPENSSL(EVP_PKEY) pair = type->family->generate_pair(type, NULL);
        return pair ? put_pair(type, pair, out) : km_fail_openssl("generate a key");
    }
    size_t len = size_bytes ? size_bytes : type->key_bytes;
    KM_TRY(type->family->check_key_size(type, len));
    return km_random_secret(len, &out->key);
}

km_status km_material_generate(const km_key_type *type, uint32_t size_bytes, km_material *out) {
    KM_TRY(generate_key(type, size_bytes, out));
    return type->is_own_hmac_key ? KM_SUCCESS : km_random_secret(KM_MIN_HMAC_KEY_BYTES, &out->hmac_key);
}

static bool has_numbers_in_range(const km_key_type *type, const EVP_PKEY *key) {
    return !type->family->has_numbers_in_range || type->family->has_numbers_in_range(key);
}

static bool halves_belong_together(const km_key_type *type, EVP_PKEY *pair, km_import_check check) {
    if (!has_numbers_in_range(type, pair))
        return false;
    if (check == KM_IMPORT_CHECK_QUICK && type->family->check_pair_quickly)
        return type->family->check_pair_quickly(pair);
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL);
    return context && EVP_PKEY_pairwise_check(context) > 0;
}

static KM_RESULT import_pair(const km_key_type *type, km_span der, km_import_check check, km_material *out) {
    KM_OPENSSL(EVP_PKEY) pair = NULL;
    if (type->family->read_private_key)
        KM_TRY(type->family->read_private_key(type, der, &pair));
    else
        KM_TRY(km_pkcs8_import(der, &pair));
    KM_TRY(km_key_type_check(pair, type));

    // A key whose halves do not belong together would take data that it can never give back.
    if (!halves_belong_together(type, pair, check)) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the %s key is damaged: its numbers do not belong together", type->name);
    }

    if (type->family->normalize)
        KM_TRY(type->family->normalize(pair));
    return put_pair(type, pair, out);
}

static KM_RESULT import_key(const km_key_type *type, km_span key, km_import_check check, km_material *out) {
    if (type->is_asymmetric)
        return import_pair(type, key, check, out);
    KM_TRY(type->family->check_key_size(type, key.len));
    km_buffer_append(&out->key, key);
    return KM_SUCCESS;
}

static KM_RESULT import_hmac_key(km_span hmac_key, km_material *out) {
    if (hmac_key.len == 0)
        return km_random_secret(KM_MIN_HMAC_KEY_BYTES, &out->hmac_key);
    KM_TRY(km_hmac_key_check_size(hmac_key.len));
    km_buffer_append(&out->hmac_key, hmac_key);
    return KM_SUCCESS;
}

km_status km_material_import(const km_key_type *type, km_span key, km_span hmac_key, km_import_check check,
                             km_material *out) {
    if (type->is_own_hmac_key) {
        if (hmac_key.len > 0 && (hmac_key.len != key.len || CRYPTO_memcmp(hmac_key.data, key.data, key.len) != 0))
            return km_fail(KM_INVALID, "a key of type %s has no second HMAC key", type->name);
        return import_key(type, key, check, out);
    }

    KM_TRY(import_key(type, key, check, out));
    return import_hmac_key(hmac_key, out);
}

km_status km_material_import_public(const km_key_type *type, km_span public_key, km_span hmac_key, km_material *out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_key_from_der(public_key, &key));
    KM_TRY(km_key_type_check(key, type));
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    if (!has_numbers_in_range(type, key) || !context || EVP_PKEY_public_check(context) <= 0) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the %s public key is damaged: no key pair has these numbers", type->name);
    }

    if (type->family->normalize)
        KM_TRY(type->family->normalize(key));
    KM_TRY(km_public_key_to_der(key, &out->public_key));
    return import_hmac_key(hmac_key, out);
}
