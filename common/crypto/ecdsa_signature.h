// The two forms of an ECDSA signature.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"

// They convert between DER and the fixed form, which is r and then s at the curve's width, and append to `out`.
// KM_INVALID if the input is not in the form that they expect.
KM_RESULT km_ecdsa_fixed_to_der(const km_key_type *type, km_span fixed, km_buffer *out);
KM_RESULT km_ecdsa_der_to_fixed(const km_key_type *type, km_span der, km_buffer *out);
