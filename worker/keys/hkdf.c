#include "worker/keys/hkdf.h"

#include <openssl/core_names.h>
#include <openssl/sha.h>

#include "common/crypto/openssl.h"
#include "common/protocol/feature.h"

KM_OPENSSL_TYPE(EVP_KDF, EVP_KDF_free)
KM_OPENSSL_TYPE(EVP_KDF_CTX, EVP_KDF_CTX_free)

#define HASH "SHA2-256"

static KM_RESULT run_openssl_hkdf(int mode, km_span secret, km_span info, uint8_t *out, size_t len) {
    const OSSL_PARAM params[] = {
        OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, HASH, 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret.data, secret.len),
        info.len > 0 ? OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)info.data, info.len)
                     : OSSL_PARAM_construct_end(),
        OSSL_PARAM_END};
    KM_OPENSSL(EVP_KDF) hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    KM_OPENSSL(EVP_KDF_CTX) run = hkdf ? EVP_KDF_CTX_new(hkdf) : NULL;
    return run && EVP_KDF_derive(run, out, len, params) > 0 ? KM_SUCCESS : km_fail_openssl("derive a key");
}

// RFC 5869, 2.3: each block is the HMAC of the block before it, the info, and its own number.
static KM_RESULT expand_with_hmac(km_span extracted, km_span info, uint8_t *out, size_t len) {
    KM_AUTO(km_buffer) block = {0};
    KM_AUTO(km_buffer) message = {0};
    for (size_t done = 0; done < len; done += block.len) {
        km_buffer_truncate(&message, 0);
        km_buffer_append(&message, km_buffer_span(&block));
        km_buffer_append(&message, info);
        km_buffer_append_byte(&message, (uint8_t)(done / SHA256_DIGEST_LENGTH + 1));

        km_buffer_truncate(&block, 0);
        if (!EVP_Q_mac(NULL, "HMAC", NULL, HASH, NULL, extracted.data, extracted.len, message.data, message.len,
                       km_buffer_reserve(&block, SHA256_DIGEST_LENGTH), SHA256_DIGEST_LENGTH, NULL))
            return km_fail_openssl("derive a key");
        block.len = SHA256_DIGEST_LENGTH;
        memcpy(out + done, block.data, KM_MIN(block.len, len - done));
    }
    return KM_SUCCESS;
}

km_status km_hkdf_sha256(km_span secret, km_span info, uint8_t *out, size_t len) {
    if (info.len <= KM_SHORT_CONTEXT_BYTES)
        return run_openssl_hkdf(EVP_KDF_HKDF_MODE_EXTRACT_AND_EXPAND, secret, info, out, len);

    // OpenSSL limits the info of its own expansion by its patch level, and 3.0.19 to 32 KiB. None of its other KDFs
    // gives the same bytes: KBKDF and SSKDF put the counter before the info, and PBKDF2's counter has four bytes.
    KM_AUTO(km_buffer) extracted = {0};
    KM_TRY(run_openssl_hkdf(EVP_KDF_HKDF_MODE_EXTRACT_ONLY, secret, (km_span){0},
                            km_buffer_reserve(&extracted, SHA256_DIGEST_LENGTH), SHA256_DIGEST_LENGTH));
    extracted.len = SHA256_DIGEST_LENGTH;
    return expand_with_hmac(km_buffer_span(&extracted), info, out, len);
}
