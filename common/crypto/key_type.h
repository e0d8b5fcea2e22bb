// The table of key types, and the table of hashes.
#pragma once

#include "common/base/span.h"

typedef enum { KM_FAMILY_AEAD, KM_FAMILY_RSA, KM_FAMILY_ECDSA, KM_FAMILY_EDDSA, KM_FAMILY_HMAC } km_key_family;

enum { KM_USE_ENCRYPT = 1, KM_USE_SIGN = 2, KM_USE_HMAC = 4, KM_USE_DERIVE = 8 };

typedef struct {
    const char *name;      // Vault's name for it.
    const char *algorithm; // OpenSSL's name for the cipher or the kind of key.
    const char *curve;     // For ECDSA.
    km_key_family family;
    unsigned bits;
    unsigned uses;
    bool fips_approved;
    // Rough CPU time of one private and one public operation. It only sizes frames. 0 for a symmetric key.
    unsigned private_us, public_us;
} km_key_type;

extern const km_key_type km_key_types[];
extern const size_t km_key_type_count;

// The error lists the types that there are.
KM_RESULT km_key_type_find(km_span name, const km_key_type **out);

static inline bool km_key_type_is_asymmetric(const km_key_type *type) {
    return type->family != KM_FAMILY_AEAD && type->family != KM_FAMILY_HMAC;
}

typedef struct {
    uint32_t id;            // A keymill.v1.HashAlgorithm.
    const char *name;       // As kmsctl and openssl spell it: "sha256".
    const char *vault_name; // "sha2-256".
    const char *algorithm;  // For EVP_MD_fetch.
    size_t digest_bytes;
    bool import_only;
} km_hash_type;

extern const km_hash_type km_hash_types[];
extern const size_t km_hash_type_count;

// NULL if there is none. The id 0 gives SHA-256.
const km_hash_type *km_hash_type_by_id(uint64_t id);
// Takes either spelling, in any case.
KM_RESULT km_hash_type_find(km_span name, const km_hash_type **out);
