// How key material travels to an import, as in Vault: a one-time AES-256 key under RSA-OAEP, then the material under
// that key with AES-KWP (RFC 5649).
#pragma once

#include <openssl/evp.h>

#include "common/buffer.h"
#include "common/key_type.h"

enum { KM_MAX_IMPORT_MATERIAL_BYTES = 4096 };

// The RSA key in GetImportKey's PEM. The caller frees *out with EVP_PKEY_free.
KM_RESULT km_import_key_from_pem(km_span pem, EVP_PKEY **out);
// Both append to `out`. `hash` is OAEP's and MGF1's; km_hash_type_by_id(0) is the default.
KM_RESULT km_import_wrap(EVP_PKEY *import_key, const km_hash_type *hash, km_span material, km_buffer *out);
KM_RESULT km_import_unwrap(EVP_PKEY *import_key, const km_hash_type *hash, km_span wrapped, km_buffer *out);

// Readies an RSA context for OAEP with this hash, also in MGF1, and no label. False if OpenSSL refuses.
bool km_oaep_init(EVP_PKEY_CTX *context, const km_hash_type *hash, bool encrypt);
// Appends what AES-256-KWP makes of `in`, or gets back from it. False if the key or the input is wrong.
bool km_aes_kwp(km_span key, bool encrypt, km_span in, km_buffer *out);
