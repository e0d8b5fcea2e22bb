// The material of new software key versions, generated or brought in. km_keyring_wrap makes a version of it.
#pragma once

#include "common/crypto/key_type.h"
#include "common/crypto/wrap.h"

// size_bytes is for a type with a max_key_bytes. 0 gives the type's key_bytes.
KM_RESULT km_material_generate(const km_key_type *type, uint32_t size_bytes, km_material *out);

typedef enum {
    KM_IMPORT_CHECK_FULL,
    // For a history of many versions. It uses the family's check_pair_quickly, if there is one.
    KM_IMPORT_CHECK_QUICK,
} km_import_check;

// Checks that `key` (raw bytes or PKCS#8 DER) is a sound key of the type. An empty hmac_key makes a new one.
KM_RESULT km_material_import(const km_key_type *type, km_span key, km_span hmac_key, km_import_check check,
                             km_material *out);
// The same for a version that is only a public key, which is SubjectPublicKeyInfo DER.
KM_RESULT km_material_import_public(const km_key_type *type, km_span public_key, km_span hmac_key, km_material *out);
// Appends bytes from OpenSSL's generator for secrets.
KM_RESULT km_random_secret(size_t len, km_buffer *out);
