// Making certificate authorities and the certificates that they sign, all on P-256.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/openssl.h"

typedef enum { KM_CERTIFICATE_AUTHORITY, KM_CERTIFICATE_SERVER, KM_CERTIFICATE_CLIENT } km_certificate_use;

typedef struct {
    km_certificate_use use;
    const char *common_name;
    const char *const *dns_names, *const *addresses, *const *spiffe_ids; // Each ends with NULL, or is NULL.
    int64_t valid_seconds;                                               // It never outlasts its authority.
} km_certificate_order;

typedef struct {
    X509 *certificate;
    EVP_PKEY *key;
} km_certified_key;

// With a NULL issuer it signs itself.
KM_RESULT km_certified_key_make(const km_certificate_order *order, const km_certified_key *issuer,
                                km_certified_key *out);
KM_RESULT km_certified_key_read(const char *certificate_path, const char *key_path, km_certified_key *out);
// As PEM. Only its owner can read the key. Without `replace`, a path that is taken gives KM_EXISTS.
KM_RESULT km_certified_key_write(const km_certified_key *pair, const char *certificate_path, const char *key_path,
                                 bool replace);
void km_certified_key_free(km_certified_key *pair);
