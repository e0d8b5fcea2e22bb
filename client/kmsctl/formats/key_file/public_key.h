// Finding the public key in a file: SubjectPublicKeyInfo, PKCS#1 or a certificate, as PEM or DER.
#pragma once

#include "common/base/buffer.h"

// Appends the key, as SubjectPublicKeyInfo DER, to the empty buffer `out`. It does not check the key itself, so OpenSSL
// need not have its algorithm. Of a chain it takes the first certificate.
// Its failures are those of km_key_file_parse, and KM_PRECONDITION for a private key.
KM_RESULT km_public_key_find(km_span bytes, km_buffer *out);
