// PKCS#11's numbers for Keymill's hashes.
#pragma once

#include <p11-kit/pkcs11.h>

#include "common/crypto/key_type.h"

typedef struct {
    CK_MECHANISM_TYPE mechanism;
    CK_RSA_PKCS_MGF_TYPE mgf1;
} km_pkcs11_hash;

km_pkcs11_hash km_pkcs11_hash_of(const km_hash_type *hash);
