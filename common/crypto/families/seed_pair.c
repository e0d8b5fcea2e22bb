#include "common/crypto/families/seed_pair.h"

#include <openssl/core_names.h>
#include <openssl/err.h>

#include "common/crypto/pkcs8_import.h"
#include "common/crypto/seed_key.h"

// The headers of OpenSSL 3.0 lack this name.
#define SEED_PARAMETER "seed"

static EVP_PKEY *expand(const km_key_type *type, const uint8_t *seed) {
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_octet_string(SEED_PARAMETER, (void *)seed, type->key_bytes),
                               OSSL_PARAM_construct_end()};
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(NULL, type->algorithm, NULL);
    EVP_PKEY *key = NULL;
    if (!context || EVP_PKEY_fromdata_init(context) <= 0 ||
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, parameters) <= 0)
        return NULL;
    return key;
}

// What is not stated matches any key.
static bool matches(const EVP_PKEY *key, const char *parameter, km_span stated) {
    if (stated.len == 0)
        return true;
    KM_AUTO(km_secret) own = km_secret_new(stated.len);
    size_t len = 0;
    return EVP_PKEY_get_octet_string_param(key, parameter, own.data, own.len, &len) > 0 && len == stated.len &&
           CRYPTO_memcmp(own.data, stated.data, len) == 0;
}

km_status km_seed_pair_read(const km_key_type *type, km_span der, EVP_PKEY **out) {
    (void)type; // The caller checks the key's type, and says what it is instead.
    km_seed_key given;
    km_status status = km_seed_key_read(der, &given);
    if (status.code == KM_NOT_FOUND)
        return km_pkcs8_import(der, out);
    KM_TRY(status);

    KM_OPENSSL(EVP_PKEY) key = expand(given.type, given.seed.data);
    if (!key)
        return km_fail_openssl("expand a key's seed");
    if (!matches(key, OSSL_PKEY_PARAM_PRIV_KEY, given.expanded) ||
        !matches(key, OSSL_PKEY_PARAM_PUB_KEY, given.public_key)) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the %s key is damaged: the rest of it does not come from its seed",
                       given.type->name);
    }
    *out = key;
    key = NULL;
    return KM_SUCCESS;
}

km_status km_seed_pair_write(const km_key_type *type, const EVP_PKEY *key, km_buffer *out) {
    KM_AUTO(km_secret) seed = km_secret_new(type->key_bytes);
    size_t len = 0;
    if (EVP_PKEY_get_octet_string_param(key, SEED_PARAMETER, seed.data, seed.len, &len) <= 0 || len != seed.len) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the %s key has no seed, or the worker's OpenSSL is configured not to retain seeds",
                       type->name);
    }
    km_seed_key_write(type, seed.data, out);
    return KM_SUCCESS;
}
