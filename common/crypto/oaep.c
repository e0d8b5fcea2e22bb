#include "common/crypto/oaep.h"

#include <openssl/core_names.h>

#include "common/crypto/aead.h"

km_status km_oaep_check_plaintext(const km_key_type *type, const km_hash_type *hash, km_span plaintext) {
    size_t most = km_oaep_longest_plaintext(type, hash);
    if (plaintext.len > most)
        return km_fail(KM_INVALID, "the plaintext is too large: %s takes %zu bytes, not %zu; use a data key",
                       type->name, most, plaintext.len);
    return KM_SUCCESS;
}

// A label goes into a copy of the pair's context, so that the next call does not inherit it. The caller frees *copy.
static KM_RESULT context_for(km_key_pair *pair, km_pair_use use, const km_signature_scheme *scheme, km_span label,
                             EVP_PKEY_CTX **copy, EVP_PKEY_CTX **out) {
    KM_TRY(km_key_pair_context(pair, use, scheme, out));
    if (label.len == 0)
        return KM_SUCCESS;

    const OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_ASYM_CIPHER_PARAM_OAEP_LABEL, (void *)label.data, label.len), OSSL_PARAM_END};
    *out = *copy = EVP_PKEY_CTX_dup(*out);
    return *copy && EVP_PKEY_CTX_set_params(*copy, params) > 0 ? KM_SUCCESS : km_fail_openssl("set OAEP's label");
}

km_status km_oaep_encrypt(km_key_pair *pair, const km_signature_scheme *scheme, km_span label, km_span plaintext,
                          km_buffer *out) {
    KM_TRY(km_oaep_check_plaintext(pair->type, scheme->hash, plaintext));
    KM_OPENSSL(EVP_PKEY_CTX) copy = NULL;
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(context_for(pair, KM_PAIR_ENCRYPT, scheme, label, &copy, &context));

    size_t len = pair->type->key_bytes;
    uint8_t *to = km_buffer_reserve(out, len);
    const uint8_t *from = plaintext.len ? plaintext.data : to; // An empty span may hold NULL.
    if (EVP_PKEY_encrypt(context, to, &len, from, plaintext.len) <= 0)
        return km_fail_openssl("encrypt");
    out->len += len;
    return KM_SUCCESS;
}

km_status km_oaep_decrypt(km_key_pair *pair, const km_signature_scheme *scheme, km_span label, km_span ciphertext,
                          km_buffer *out) {
    if (ciphertext.len != pair->type->key_bytes)
        return km_decryption_failed();
    KM_OPENSSL(EVP_PKEY_CTX) copy = NULL;
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(context_for(pair, KM_PAIR_DECRYPT, scheme, label, &copy, &context));

    size_t len = ciphertext.len;
    if (EVP_PKEY_decrypt(context, km_buffer_reserve(out, len), &len, ciphertext.data, ciphertext.len) <= 0)
        return km_decryption_failed();
    out->len += len;
    return KM_SUCCESS;
}
