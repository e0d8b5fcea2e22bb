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
KM_RESULT km_issuer_keys_read(const char *path, km_issuer_keys *out);
// The same keys, with references of their own.
km_issuer_keys km_issuer_keys_share(const km_issuer_keys *keys);
void km_issuer_keys_free(km_issuer_keys *keys);
