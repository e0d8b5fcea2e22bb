// The material of new software key versions, generated or brought in. km_keyring_wrap makes a version of it.
#pragma once

#include "common/crypto/key_type.h"
#include "common/crypto/wrap.h"

// size_bytes is for the type "hmac", where 0 is 32.
KM_RESULT km_material_generate(const km_key_type *type, uint32_t size_bytes, km_material *out);
typedef enum {
    KM_IMPORT_CHECK_FULL,
    // An RSA key must only sign and verify. Testing its primes takes fifty times as long: too long for a history.
    KM_IMPORT_CHECK_QUICK,
} km_import_check;

// Checks that `key` (raw bytes or PKCS#8 DER) is a sound key of the type. An empty hmac_key makes a new one.
KM_RESULT km_material_import(const km_key_type *type, km_span key, km_span hmac_key, km_import_check check,
                             km_material *out);
// Appends bytes from OpenSSL's generator for secrets.
KM_RESULT km_random_secret(size_t len, km_buffer *out);
