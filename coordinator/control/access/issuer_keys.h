// The public keys of whoever signs service-account tokens: a JWKS document, or PEM public keys and certificates.
#pragma once

#include "common/base/span.h"
#include "common/crypto/openssl.h"

enum { KM_MAX_ISSUER_KEYS = 16 };

// Start with {0}.
typedef struct {
    EVP_PKEY *keys[KM_MAX_ISSUER_KEYS];
    size_t count;
} km_issuer_keys;

// Takes RSA keys of 2048 to 8192 bits and EC keys. A JWKS's keys of other kinds, or for encryption, are passed over.
KM_RESULT km_issuer_keys_parse(km_span text, km_issuer_keys *out);
// The keys that the file holds now. It is parsed again only when it changes. Any thread may call it.
KM_RESULT km_issuer_keys_load(const char *path, km_issuer_keys *out);
void km_issuer_keys_free(km_issuer_keys *keys);
