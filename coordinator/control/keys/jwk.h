// Public keys as JSON Web Keys (RFC 7517, 7518 and 8037).
#pragma once

#include "common/base/buffer.h"

// Appends one key, as an item of a JSON array. `der` is SubjectPublicKeyInfo.
KM_RESULT km_jwk_append(km_span der, const char *key_id, km_buffer *json);
