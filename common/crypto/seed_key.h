// The DER of ML-DSA and ML-KEM keys (RFC 9881 for ML-DSA; ML-KEM's has the same shape), whose rows have an
// algorithm_id. It needs neither algorithm from OpenSSL, so that coordinators and kmsctl can handle these keys on
// OpenSSL 3.0.
#pragma once

#include "common/crypto/key_type.h"

// It borrows from the PKCS#8. Only a worker can check that the last two, which may be empty, come from the seed.
typedef struct {
    const km_key_type *type;
    km_span seed, expanded, public_key;
} km_seed_key;

// KM_NOT_FOUND unless the bytes are PKCS#8 for one of these types. A key without its seed is refused.
KM_RESULT km_seed_key_read(km_span pkcs8, km_seed_key *out);
// Appends the PKCS#8 that holds only the seed, which has the type's key_bytes.
void km_seed_key_write(const km_key_type *type, const uint8_t *seed, km_buffer *out);

// NULL unless the bytes are a SubjectPublicKeyInfo of one of these types, with a key of the right size.
const km_key_type *km_seed_key_public_type(km_span der);
