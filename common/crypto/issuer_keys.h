// The public keys of an issuer of JWTs: a JWKS document, or PEM public keys and certificates.
#pragma once

#include "common/base/span.h"
#include "common/crypto/openssl.h"

enum { KM_MAX_ISSUER_KEYS = 64, KM_MAX_JWKS_BYTES = 256 << 10 };

typedef struct {
    EVP_PKEY *key;
    char id[128];      // Its "kid". Empty if it has none, or a longer one.
    char algorithm[8]; // The only one that an RSA key is for. Empty if it does not say.
} km_issuer_key;

// Start with {0}.
typedef struct {
    km_issuer_key keys[KM_MAX_ISSUER_KEYS];
    size_t count;
} km_issuer_keys;

// Takes RSA keys of 2048 to 8192 bits, and EC, Ed25519 and Ed448 keys. A JWKS's keys of other kinds, or for encryption,
// are passed over. An RSA or EC key that cannot be used is a failure.
KM_RESULT km_issuer_keys_parse(km_span text, km_issuer_keys *out);
// For the JWKS that an issuer serves, which the operator cannot mend. It passes over every key that cannot be used.
KM_RESULT km_issuer_keys_parse_served(km_span text, km_issuer_keys *out);
KM_RESULT km_issuer_keys_read(const char *path, km_issuer_keys *out);
// Whether the text is a JWKS with a private or symmetric key in it.
bool km_jwks_holds_secret(km_span text);
// Whether they hold the same keys, in any order.
bool km_issuer_keys_equal(const km_issuer_keys *a, const km_issuer_keys *b);
// The same keys, with references of their own.
km_issuer_keys km_issuer_keys_share(const km_issuer_keys *keys);
void km_issuer_keys_free(km_issuer_keys *keys);
