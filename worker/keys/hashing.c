#include "worker/keys/hashing.h"

#include <openssl/core_names.h>

#include "common/crypto/openssl.h"

KM_OPENSSL_TYPE(EVP_MAC, EVP_MAC_free)

static EVP_MD_CTX *new_digest(const km_hash_type *hash) {
    KM_OPENSSL(EVP_MD) md = EVP_MD_fetch(NULL, hash->algorithm, NULL);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (md && context && EVP_DigestInit_ex2(context, md, NULL) > 0)
        return context;
    EVP_MD_CTX_free(context);
    return NULL;
}

km_status km_hashing_digest(km_hashing *hashing, const km_hash_type *hash, km_span input, uint8_t *out) {
    EVP_MD_CTX **kept = &hashing->digests[hash->id];
    if (!*kept)
        *kept = new_digest(hash);
    if (!*kept || EVP_DigestInit_ex2(*kept, NULL, NULL) <= 0 || EVP_DigestUpdate(*kept, input.data, input.len) <= 0 ||
        EVP_DigestFinal_ex(*kept, out, NULL) <= 0)
        return km_fail_openssl("compute a hash");
    return KM_SUCCESS;
}

static EVP_MAC_CTX *new_mac(const km_hash_type *hash) {
    const OSSL_PARAM params[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)hash->algorithm, 0),
                                 OSSL_PARAM_END};
    KM_OPENSSL(EVP_MAC) hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    if (context && EVP_MAC_CTX_set_params(context, params) > 0)
        return context;
    EVP_MAC_CTX_free(context);
    return NULL;
}

km_status km_hashing_hmac(km_hashing *hashing, const km_hash_type *hash, km_span key, km_span input, uint8_t *out) {
    // Given an empty key, OpenSSL would silently use the key of the previous call.
    if (key.len == 0)
        return km_fail(KM_PRECONDITION, "this key version has no HMAC key");
    EVP_MAC_CTX **kept = &hashing->macs[hash->id];
    if (!*kept)
        *kept = new_mac(hash);
    size_t written = 0;
    if (!*kept || EVP_MAC_init(*kept, key.data, key.len, NULL) <= 0 ||
        EVP_MAC_update(*kept, input.data, input.len) <= 0 ||
        EVP_MAC_final(*kept, out, &written, hash->digest_bytes) <= 0)
        return km_fail_openssl("compute an HMAC");
    return KM_SUCCESS;
}

void km_hashing_free(km_hashing *hashing) {
    for (size_t id = 0; id < KM_HASH_ID_LIMIT; id++) {
        EVP_MD_CTX_free(hashing->digests[id]);
        EVP_MAC_CTX_free(hashing->macs[id]);
    }
    *hashing = (km_hashing){0};
}
