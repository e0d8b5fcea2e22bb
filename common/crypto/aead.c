#include "common/crypto/aead.h"

#include <openssl/core_names.h>
#include <openssl/err.h>

#include "common/crypto/openssl.h"

km_status km_decryption_failed(void) {
    ERR_clear_error();
    return km_fail(KM_INVALID, "decryption failed: the ciphertext was changed, or the key, associated data or context "
                               "is not the one that it was made with");
}

// If `to` is NULL, the bytes are associated data.
static inline bool update(EVP_CIPHER_CTX *context, uint8_t *to, km_span from) {
    int written = 0;
    return from.len == 0 || EVP_CipherUpdate(context, to, &written, from.data, (int)from.len) > 0;
}

km_status km_aead_seal_with(EVP_CIPHER_CTX *context, const uint8_t *nonce, km_span associated_data, km_span plaintext,
                            km_buffer *out) {
    uint8_t *head = km_buffer_reserve(out, plaintext.len + KM_AEAD_EXTRA_BYTES);
    uint8_t *body = head + KM_AEAD_NONCE_BYTES;
    uint8_t *tag = body + plaintext.len;

    // OpenSSL writes the tag into place, and the nonce too if it chose that itself.
    OSSL_PARAM results[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, KM_AEAD_TAG_BYTES), OSSL_PARAM_END,
                            OSSL_PARAM_END};
    if (nonce)
        memcpy(head, nonce, KM_AEAD_NONCE_BYTES);
    else
        results[1] = (OSSL_PARAM)OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_IV, head, KM_AEAD_NONCE_BYTES);

    int written = 0;
    if (EVP_CipherInit_ex2(context, NULL, NULL, nonce, 1, NULL) <= 0 || !update(context, NULL, associated_data) ||
        !update(context, body, plaintext) || EVP_EncryptFinal_ex(context, tag, &written) <= 0 ||
        EVP_CIPHER_CTX_get_params(context, results) <= 0)
        return km_fail_openssl("encrypt");
    out->len += plaintext.len + KM_AEAD_EXTRA_BYTES;
    return KM_SUCCESS;
}

km_status km_aead_open_parts(EVP_CIPHER_CTX *context, const uint8_t *nonce, km_span associated_data, km_span body,
                             km_span tag, km_buffer *out) {
    const OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (void *)tag.data, tag.len),
                                 OSSL_PARAM_END};
    uint8_t *plaintext = km_buffer_reserve(out, body.len);
    int written = 0;
    if (EVP_CipherInit_ex2(context, NULL, NULL, nonce, 0, NULL) <= 0 || !update(context, NULL, associated_data) ||
        !update(context, plaintext, body) || EVP_CIPHER_CTX_set_params(context, params) <= 0 ||
        EVP_DecryptFinal_ex(context, plaintext + body.len, &written) <= 0) {
        km_wipe(plaintext, body.len); // OpenSSL writes it before it checks the tag.
        return km_decryption_failed();
    }
    out->len += body.len;
    return KM_SUCCESS;
}

km_status km_aead_open_with(EVP_CIPHER_CTX *context, km_span associated_data, km_span sealed, km_buffer *out) {
    if (sealed.len < KM_AEAD_EXTRA_BYTES)
        return km_fail(KM_INVALID, "the ciphertext is too short; check that it was copied whole");
    km_span body = {sealed.data + KM_AEAD_NONCE_BYTES, sealed.len - KM_AEAD_EXTRA_BYTES};
    km_span tag = {body.data + body.len, KM_AEAD_TAG_BYTES};
    return km_aead_open_parts(context, sealed.data, associated_data, body, tag, out);
}

static KM_RESULT keyed_context(km_span key, EVP_CIPHER_CTX **out) {
    if (key.len != KM_AEAD_KEY_BYTES)
        return km_fail(KM_INTERNAL, "an AES-256 key has 32 bytes, not %zu", key.len);
    KM_OPENSSL(EVP_CIPHER) cipher = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    *out = EVP_CIPHER_CTX_new();
    if (!cipher || !*out || EVP_EncryptInit_ex2(*out, cipher, key.data, NULL, NULL) <= 0)
        return km_fail_openssl("start AES-256-GCM");
    return KM_SUCCESS;
}

km_status km_aead_seal(km_span key, km_span associated_data, km_span plaintext, km_buffer *out) {
    KM_OPENSSL(EVP_CIPHER_CTX) context = NULL;
    KM_TRY(keyed_context(key, &context));
    return km_aead_seal_with(context, NULL, associated_data, plaintext, out);
}

km_status km_aead_open(km_span key, km_span associated_data, km_span sealed, km_buffer *out) {
    KM_OPENSSL(EVP_CIPHER_CTX) context = NULL;
    KM_TRY(keyed_context(key, &context));
    return km_aead_open_with(context, associated_data, sealed, out);
}
