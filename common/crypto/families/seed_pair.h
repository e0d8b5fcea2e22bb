// The hooks that ML-DSA and ML-KEM share. A version's material is the PKCS#8 of its seed alone, whichever form OpenSSL
// is configured to read and write.
#pragma once

#include "common/crypto/key_family.h"

KM_RESULT km_seed_pair_read(const km_key_type *type, km_span der, EVP_PKEY **out);
KM_RESULT km_seed_pair_write(const km_key_type *type, const EVP_PKEY *key, km_buffer *out);
