// ML-KEM (FIPS 203). Its seed is d and then z.
#include "common/crypto/families/seed_pair.h"

enum { SECRET_BYTES = 32 };

static bool prepare_context(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme) {
    (void)scheme;
    if (use == KM_PAIR_ENCAPSULATE)
        return EVP_PKEY_encapsulate_init(context, NULL) > 0;
    return EVP_PKEY_decapsulate_init(context, NULL) > 0;
}

static KM_RESULT encapsulate(km_key_pair *pair, km_buffer *ciphertext, km_buffer *secret) {
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(km_key_pair_context(pair, KM_PAIR_ENCAPSULATE, &(km_signature_scheme){0}, &context));
    size_t ciphertext_len = pair->type->kem_ciphertext_bytes, secret_len = SECRET_BYTES;
    if (EVP_PKEY_encapsulate(context, km_buffer_reserve(ciphertext, ciphertext_len), &ciphertext_len,
                             km_buffer_reserve(secret, secret_len), &secret_len) <= 0)
        return km_fail_openssl("encapsulate");
    ciphertext->len += ciphertext_len;
    secret->len += secret_len;
    return KM_SUCCESS;
}

// A changed ciphertext gives another secret and no error, so that an attacker learns nothing from it (FIPS 203, 6.3).
static KM_RESULT decapsulate(km_key_pair *pair, km_span ciphertext, km_buffer *secret) {
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(km_key_pair_context(pair, KM_PAIR_DECAPSULATE, &(km_signature_scheme){0}, &context));
    size_t len = SECRET_BYTES;
    if (EVP_PKEY_decapsulate(context, km_buffer_reserve(secret, len), &len, ciphertext.data, ciphertext.len) <= 0)
        return km_fail_openssl("decapsulate");
    secret->len += len;
    return KM_SUCCESS;
}

const km_key_family km_mlkem_family = {
    .generate_pair = km_key_pair_generate,
    .read_private_key = km_seed_pair_read,
    .write_private_key = km_seed_pair_write,
    .prepare_context = prepare_context,
    .encapsulate = encapsulate,
    .decapsulate = decapsulate,
};
