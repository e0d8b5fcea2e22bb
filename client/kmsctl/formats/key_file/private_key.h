// Finding the private key in a file: PKCS#8, PKCS#1 or SEC1, as PEM or DER, or in PKCS#12. For key_file.c.
#pragma once

#include "common/base/buffer.h"

// Appends the key, as unencrypted PKCS#8 for km_pkcs8_import, to the empty buffer `out`. KM_NOT_FOUND if the bytes have
// no structure that it knows, so that they may be a symmetric key. Other failures are those of km_key_file_parse.
KM_RESULT km_private_key_find(km_span bytes, const char *passphrase, km_buffer *out);
