// Finding the public key in a file: SubjectPublicKeyInfo, PKCS#1 or a certificate, as PEM or DER. For key_file.c.
#pragma once

#include "common/base/span.h"
#include "common/crypto/openssl.h"

// Its failures are those of km_key_file_parse. Of a chain it takes the first certificate. The caller frees *out.
KM_RESULT km_public_key_find(km_span bytes, EVP_PKEY **out);
