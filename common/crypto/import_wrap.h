// How key material travels to an import, as in Vault: a one-time AES-256 key under RSA-OAEP, then the material under
// that key with AES-KWP (RFC 5649).
#pragma once

#include <openssl/evp.h>

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"

// The longest key is ML-DSA-87 as PKCS#8 with its seed, its expanded form and its public key.
enum { KM_MAX_IMPORT_MATERIAL_BYTES = 8192, KM_ONE_TIME_KEY_BYTES = 32 };
// The size of the RSA-OAEP part under a cluster's import key, which has 4,096 bits.
enum { KM_IMPORT_OAEP_BYTES = 512 };

// The RSA key in GetImportKey's PEM. The caller frees *out with EVP_PKEY_free.
KM_RESULT km_import_key_from_pem(km_span pem, EVP_PKEY **out);
// Appends to `out`. `hash` is OAEP's and MGF1's; km_hash_type_by_id(0) is the default.
KM_RESULT km_import_wrap(EVP_PKEY *import_key, const km_hash_type *hash, km_span material, km_buffer *out);

// The pieces of one import may share their one-time key, which spares a worker an RSA decryption for each.
// Draws such a key, and appends it under RSA-OAEP to `out`.
KM_RESULT km_import_share_key(EVP_PKEY *import_key, const km_hash_type *hash, uint8_t key[KM_ONE_TIME_KEY_BYTES],
                              km_buffer *out);
// Appends the AES-KWP part alone.
KM_RESULT km_import_wrap_under(const uint8_t key[KM_ONE_TIME_KEY_BYTES], km_span material, km_buffer *out);
// Joins the two parts into the form that km_import_wrap gives. The result is empty if `kwp_part` is.
ProtobufCBinaryData km_import_join(ProtobufCBinaryData oaep_part, ProtobufCBinaryData kwp_part, km_arena *arena);

// Unwraps several pieces, and keeps the last one-time key. Start with {import_key, hash}.
typedef struct {
    EVP_PKEY *import_key;
    const km_hash_type *hash;
    km_span oaep_part; // Borrowed from the piece that brought the key.
    km_buffer key;
} km_import_unwrapper;

// Undoes km_import_wrap, and appends the material to `out`.
KM_RESULT km_import_unwrapper_open(km_import_unwrapper *unwrapper, km_span wrapped, km_buffer *out);
// For an AES-KWP part alone, under the key of the piece before.
KM_RESULT km_import_unwrapper_open_next(km_import_unwrapper *unwrapper, km_span kwp_part, km_buffer *out);
void km_import_unwrapper_free(km_import_unwrapper *unwrapper);

// Readies an RSA context for OAEP with this hash, also in MGF1, and no label. False if OpenSSL refuses.
bool km_oaep_init(EVP_PKEY_CTX *context, const km_hash_type *hash, bool encrypt);
// Wraps or unwraps `in` with AES-256-KWP, and appends the result. False if the key or the input is wrong.
bool km_aes_kwp(km_span key, bool encrypt, km_span in, km_buffer *out);
