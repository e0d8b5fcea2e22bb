// Public keys as JSON Web Keys (RFC 7517, 7518 and 8037).
#pragma once

#include "common/formats/protobuf.h"

// Appends a JSON Web Key Set of these versions of the key, whose family must have a write_jwk hook.
KM_RESULT km_jwks_append(const Pb__Key *key, Pb__KeyVersion *const *versions, size_t count, km_buffer *json);
// The same for the newest `limit` versions that still verify, and the primary one.
KM_RESULT km_jwks_append_newest(const Pb__Key *key, size_t limit, km_buffer *json);
