// PKCS#8 as other programs write it. Beyond the plain form that Keymill stores, Vault's import takes these, and so do
// we:
// - version 2 (RFC 5958), which adds the public key, and which OpenSSL 3.0 cannot read;
// - an RSA key marked id-RSASSA-PSS, with or without parameters;
// - an Ed25519 key encoded as an EC key, as NSS writes it.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/openssl.h"

// The key comes out as if it had been in the plain form, so that every release can read what is stored of it. An
// RSA-PSS key becomes an RSA key without restrictions. The caller frees *out with EVP_PKEY_free.
KM_RESULT km_pkcs8_import(km_span der, EVP_PKEY **out);
// The key with its restrictions, if it is marked id-RSASSA-PSS, and otherwise NULL. The caller frees it.
EVP_PKEY *km_pkcs8_read_pss_key(km_span der);
// Whether the bytes begin with the structure of an unencrypted PKCS#8 key.
bool km_pkcs8_recognize(km_span der);

// They borrow from the key.
typedef struct {
    km_span algorithm;   // The whole element.
    km_span private_key; // The contents of its OCTET STRING.
    km_span public_key;  // The contents of its BIT STRING. Empty if there is none.
    km_span unread;      // Within the key.
    km_span after;
} km_pkcs8_fields;

// False unless km_pkcs8_recognize is true.
bool km_pkcs8_split(km_span der, km_pkcs8_fields *out);
// Appends the plain form that has these two fields.
void km_pkcs8_join(km_span algorithm, km_span private_key, km_buffer *out);
