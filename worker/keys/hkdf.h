// HKDF-SHA-256 (RFC 5869) with no salt, by which a derived key gets the working key of a context.
#pragma once

#include "common/base/span.h"

// Fills `out` with `len` bytes, which are at most 255 blocks of 32.
KM_RESULT km_hkdf_sha256(km_span secret, km_span info, uint8_t *out, size_t len);
