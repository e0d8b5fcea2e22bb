// The halves of key pairs in KMIP's key formats: PKCS#1, PKCS#8, X.509 (SubjectPublicKeyInfo) and ECPrivateKey.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/openssl.h"

// An 8,192-bit RSA key fits.
enum { KM_MAX_ENCODED_KEY_BYTES = 6 << 10 };

// Whether the KeyFormatType is one of those four, and can hold that half of some key.
bool km_key_format_is_der(uint32_t format, bool is_private);
// Whether it can hold that half of a key of this algorithm, which has OpenSSL's name.
bool km_key_format_fits(uint32_t format, bool is_private, const char *algorithm);

// Whether it is one of the formats in which that half is a structure of numbers, which Keymill only stores.
bool km_key_format_is_transparent(uint32_t format, bool is_private);
// KMIP 2.0 dropped the transparent formats of ECDSA, ECDH and ECMQV for those of EC, which have the same fields. Any
// other format is returned as it is.
uint32_t km_key_format_successor(uint32_t format);

// Reads whichever of the formats the bytes are in, because clients mislabel them. The caller frees *out.
KM_RESULT km_key_format_read(km_span der, bool is_private, EVP_PKEY **out);
// Appends that half of the key. KM_UNSUPPORTED if the format cannot hold it.
KM_RESULT km_key_format_write(const EVP_PKEY *key, bool is_private, uint32_t format, km_buffer *out);
// Both in one.
KM_RESULT km_key_format_convert(km_span der, bool is_private, uint32_t format, km_buffer *out);

// The format that holds a key of any algorithm.
uint32_t km_key_format_generic(bool is_private);
// A name for messages.
const char *km_key_format_name(uint32_t format);
