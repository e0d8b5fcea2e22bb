// The parameters and encodings of signatures, whichever backend makes them.
#pragma once

#include "common/crypto/ecdsa_signature.h"

enum { KM_ANY_SALT = -1, KM_MU_BYTES = 64 };

// What a Sign or Verify request asks for. The numbers are keymill.v1's, and 0 is the default.
typedef struct {
    uint32_t hash, padding, salt, salt_bytes;
    bool prehashed, verifying, external_mu;
    km_span context;
    size_t input_bytes;
} km_signature_options;

typedef struct {
    const km_hash_type *hash;      // NULL for a type that signs the message itself.
    const km_hash_type *mgf1_hash; // For PSS, and for OAEP. NULL if it is the same as `hash`.
    bool pss;                      // Otherwise a type that takes a padding uses PKCS#1 v1.5.
    int salt_bytes;                // For PSS. KM_ANY_SALT only when verifying.
    bool external_mu;              // The input is ML-DSA's mu, and not the message.
    km_span context;               // ML-DSA's context string. It borrows from the request.
} km_signature_scheme;

// RFC 8017, 9.1.1.
static inline size_t km_pss_longest_salt(const km_key_type *type, const km_hash_type *hash) {
    return type->key_bytes - hash->digest_bytes - 2;
}

// Fills in the defaults, and refuses the options that the type does not take.
KM_RESULT km_signature_scheme_read(const km_key_type *type, const km_signature_options *options,
                                   km_signature_scheme *out);

// Appends to `out`. The DigestInfo is what PKCS#1 v1.5 pads, and what HSMs want to be given. With km_hash_none
// the input takes its place.
KM_RESULT km_digest_info(const km_hash_type *hash, km_span digest, km_buffer *out);

// The part of a digest that ECDSA uses. Some HSMs do not cut a long one themselves.
static inline km_span km_ecdsa_cut_digest(const km_key_type *type, km_span digest) {
    return (km_span){digest.data, KM_MIN(digest.len, type->key_bytes)};
}
