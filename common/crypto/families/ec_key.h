// The hooks for keys on NIST's prime curves, which ECDSA and ECDH share.
#pragma once

#include "common/crypto/key_family.h"

EVP_PKEY *km_ec_key_generate(const km_key_type *type, OSSL_LIB_CTX *library);
bool km_ec_key_has_parameters(const km_key_type *type, const EVP_PKEY *key);
void km_ec_key_describe_unsupported(const EVP_PKEY *key, km_buffer *out);
KM_RESULT km_ec_key_normalize(EVP_PKEY *key);
KM_RESULT km_ec_key_write_jwk(const km_key_type *type, km_span der, km_buffer *json);
