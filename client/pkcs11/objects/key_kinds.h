// The types of key that the module shows, with the names that PKCS#11 and DER have for each.
#pragma once

#include "client/pkcs11/state/cryptoki.h"
#include "common/crypto/key_type.h"

typedef struct {
    const char *type_name; // Of its row in km_key_types.
    CK_KEY_TYPE key_type;
    CK_MECHANISM_TYPE generation;
    km_span algorithm;  // For a pair: its AlgorithmIdentifier.
    km_span curve;      // CKA_EC_PARAMS as an object identifier.
    km_span curve_name; // The other form that the standard allows for the newer curves.
} km_ck_key_kind;

// Each of these gives NULL if the module has no such kind.
const km_ck_key_kind *km_ck_key_kind_named(const char *type_name);
const km_ck_key_kind *km_ck_key_kind_of_rsa(CK_ULONG modulus_bits);
// `agrees` chooses between the two kinds that a NIST curve has.
const km_ck_key_kind *km_ck_key_kind_of_curve(CK_KEY_TYPE key_type, km_span ec_params, bool agrees);
const km_ck_key_kind *km_ck_key_kind_of_secret(CK_KEY_TYPE key_type, size_t value_bytes);

const km_key_type *km_ck_key_kind_type(const km_ck_key_kind *kind) __attribute__((returns_nonnull));
