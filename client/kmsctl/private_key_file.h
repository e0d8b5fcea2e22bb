// Finding the private key in a file: PKCS#8, PKCS#1 or SEC1, as PEM or DER, or in PKCS#12. For key_file.c.
#pragma once

#include "common/openssl.h"
#include "common/span.h"

// KM_NOT_FOUND if the bytes have no structure that it knows, so that they may be a symmetric key. Other failures are
// those of km_key_file_parse. The caller frees *out with EVP_PKEY_free.
KM_RESULT km_private_key_file_parse(km_span bytes, const char *passphrase, EVP_PKEY **out);
