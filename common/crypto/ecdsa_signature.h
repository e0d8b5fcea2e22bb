// The two forms of an ECDSA signature.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"

// Both append to `out`.
// Between DER and r and s at the curve's width. KM_INVALID if the input is not of that form.
KM_RESULT km_ecdsa_fixed_to_der(const km_key_type *type, km_span fixed, km_buffer *out);
KM_RESULT km_ecdsa_der_to_fixed(const km_key_type *type, km_span der, km_buffer *out);

// The bytes of an RSA modulus, or of each of r and s.
static inline size_t km_key_type_bytes(const km_key_type *type) {
    return (type->bits + 7) / 8;
}
