// The parameters and encodings of signatures, whichever backend makes them.
#pragma once

#include "common/crypto/ecdsa_signature.h"
#include "common/protocol/data_message.h"

enum { KM_ANY_SALT = -1 };

typedef struct {
    const km_hash_type *hash; // NULL for Ed25519.
    bool pss;                 // For RSA. Otherwise PKCS#1 v1.5.
    int salt_bytes;           // For PSS. KM_ANY_SALT only when verifying.
} km_signature_scheme;

// Reads a Sign or Verify request's parameters, and refuses those that the type does not have.
KM_RESULT km_signature_scheme_read(const km_key_type *type, const km_data_request *request, bool verifying,
                                   km_signature_scheme *out);

// Appends to `out`. The DigestInfo is what PKCS#1 v1.5 pads, and what cards want to be given.
KM_RESULT km_digest_info(const km_hash_type *hash, km_span digest, km_buffer *out);

// The part of a digest that ECDSA uses. Some cards do not cut a long one themselves.
static inline km_span km_ecdsa_cut_digest(const km_key_type *type, km_span digest) {
    return (km_span){digest.data, KM_MIN(digest.len, km_key_type_bytes(type))};
}
