// KMIP's cryptographic algorithms, and the key types that serve them.
#pragma once

#include "common/crypto/key_type.h"
#include "common/crypto/openssl.h"

typedef struct {
    uint32_t id;                // A CryptographicAlgorithm.
    const char *const *types;   // The names of the key types that use its keys, ending with NULL.
    const char *pair_algorithm; // OpenSSL's name for the kind of key, for an asymmetric one.
    unsigned default_bits;      // 0 if Keymill does not generate such keys.
} km_object_algorithm;

// NULL for an algorithm that Keymill knows nothing about. Its keys can only be stored.
const km_object_algorithm *km_object_algorithm_by_id(uint32_t id);
// The first row for this kind of key, or NULL.
const km_object_algorithm *km_object_algorithm_of(const EVP_PKEY *key);
// Refuses DES and 3DES, whose keys Keymill does not even store.
KM_RESULT km_object_algorithm_check(uint32_t id);
// A name for messages.
const char *km_object_algorithm_name(uint32_t id);

// The type that uses a key of this size. NULL if there is none, or if `algorithm` is NULL.
const km_key_type *km_object_key_type(const km_object_algorithm *algorithm, int64_t bits);
// The size of a RecommendedCurve, if it is one that Keymill has for the algorithm. Otherwise 0.
unsigned km_object_curve_bits(const km_object_algorithm *algorithm, uint32_t curve);
