// The one private key of a PKCS#12 file. PKCS12_parse would silently give the first of several.
#pragma once

#include "common/base/buffer.h"

// Appends the key as unencrypted PKCS#8. KM_NOT_FOUND if the bytes are not PKCS#12; other failures are those of
// km_key_file_parse.
KM_RESULT km_pkcs12_private_key(km_span der, const char *passphrase, km_buffer *out);
