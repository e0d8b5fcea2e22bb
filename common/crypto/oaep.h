// RSA-OAEP on the contexts that a key pair keeps. The scheme gives the two hashes. Results are appended to `out`.
#pragma once

#include "common/crypto/key_pair.h"

// RFC 8017, 7.1.1.
static inline size_t km_oaep_longest_plaintext(const km_key_type *type, const km_hash_type *hash) {
    return type->key_bytes - 2 * hash->digest_bytes - 2;
}

// Refuses a plaintext that does not fit.
KM_RESULT km_oaep_check_plaintext(const km_key_type *type, const km_hash_type *hash, km_span plaintext);
KM_RESULT km_oaep_encrypt(km_key_pair *pair, const km_signature_scheme *scheme, km_span label, km_span plaintext,
                          km_buffer *out);
// A bad ciphertext gives km_decryption_failed().
KM_RESULT km_oaep_decrypt(km_key_pair *pair, const km_signature_scheme *scheme, km_span label, km_span ciphertext,
                          km_buffer *out);
