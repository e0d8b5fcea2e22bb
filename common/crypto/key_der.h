// Asymmetric keys as DER: PKCS#8 for a private key, SubjectPublicKeyInfo for a public one.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"
#include "common/crypto/openssl.h"

// These append to `out`. The last does not look into the key, so OpenSSL need not have its algorithm.
KM_RESULT km_private_key_to_der(const EVP_PKEY *key, km_buffer *out);
KM_RESULT km_public_key_to_der(const EVP_PKEY *key, km_buffer *out);
KM_RESULT km_public_key_info_to_der(const X509_PUBKEY *info, km_buffer *out);
// Both refuse bytes after the key. The caller frees *out with EVP_PKEY_free.
KM_RESULT km_private_key_from_der(km_span der, EVP_PKEY **out);
KM_RESULT km_public_key_from_der(km_span der, EVP_PKEY **out);

// The two fields of a SubjectPublicKeyInfo. They borrow from it.
typedef struct {
    km_span algorithm; // The whole AlgorithmIdentifier.
    km_span key;
} km_public_key_parts;

// False unless the bytes are exactly one SubjectPublicKeyInfo. OpenSSL need not have its algorithm.
bool km_public_key_split(km_span der, km_public_key_parts *out);
// The reverse. It appends to `out`.
void km_public_key_join(km_public_key_parts parts, km_buffer *out);

// Whether the OpenSSL of this process has the type's algorithm, as it is configured. It is too slow to ask for each
// call.
bool km_key_type_is_in_openssl(const km_key_type *type);
// Whether the key has the type's algorithm and size. An EC key fits both an ECDSA and an ECDH type.
bool km_key_type_fits(const km_key_type *type, const EVP_PKEY *key);
// The first row that the key fits. NULL if Keymill has none.
const km_key_type *km_key_type_of(const EVP_PKEY *key);
// For a private key that has no row. Appends what it is, and what Keymill supports instead.
void km_key_describe_unsupported(const EVP_PKEY *key, km_buffer *out);
// The error says what the key is instead.
KM_RESULT km_key_type_check(const EVP_PKEY *key, const km_key_type *type);

// OpenSSL computes the public half of a DSA or DH key as it reads the PKCS#8, which would take ten seconds for one of
// 6 KiB. This refuses such a key if it is larger than DSA-3072 and DH-4096 need. km_private_key_from_der calls it.
enum { KM_MAX_DSA_OR_DH_KEY_BYTES = 1536 };
KM_RESULT km_private_key_check_cost(const ASN1_OBJECT *algorithm, size_t der_bytes);
