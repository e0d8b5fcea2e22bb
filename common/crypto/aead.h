// Authenticated encryption in the one layout that Keymill uses: a 12-byte nonce, the ciphertext, a 16-byte tag.
#pragma once

#include <openssl/evp.h>

#include "common/base/buffer.h"

enum {
    KM_AEAD_KEY_BYTES = 32,
    KM_AEAD_NONCE_BYTES = 12,
    KM_AEAD_TAG_BYTES = 16,
    KM_AEAD_EXTRA_BYTES = KM_AEAD_NONCE_BYTES + KM_AEAD_TAG_BYTES,
};

// AES-256-GCM with a random nonce, for keys that are used now and then. Both append to `out`.
KM_RESULT km_aead_seal(km_span key, km_span associated_data, km_span plaintext, km_buffer *out);
KM_RESULT km_aead_open(km_span key, km_span associated_data, km_span sealed, km_buffer *out);

// The same on a context that has its cipher and key. With a NULL nonce the provider makes one, as FIPS 140 asks; that
// works only for GCM, and only once for each context.
KM_RESULT km_aead_seal_with(EVP_CIPHER_CTX *context, const uint8_t *nonce, km_span associated_data, km_span plaintext,
                            km_buffer *out);
KM_RESULT km_aead_open_with(EVP_CIPHER_CTX *context, km_span associated_data, km_span sealed, km_buffer *out);
// For a ciphertext in any other layout. The nonce has the size that the context is set to.
KM_RESULT km_aead_open_parts(EVP_CIPHER_CTX *context, const uint8_t *nonce, km_span associated_data, km_span body,
                             km_span tag, km_buffer *out);

// KM_INVALID in the same words for every cause, so that a refusal tells nothing about the plaintext.
KM_RESULT km_decryption_failed(void);
