// The table of mechanisms, and the reading of their parameters.
#pragma once

#include "client/pkcs11/state/call.h"
#include "common/crypto/key_type.h"

typedef enum {
    KM_CK_GENERATION,
    KM_CK_HASHING,
    KM_CK_PKCS1,
    KM_CK_PSS,
    KM_CK_OAEP,
    KM_CK_ECDSA,
    KM_CK_EDDSA,
    KM_CK_ECDH,
    KM_CK_GCM,
    KM_CK_HMAC,
} km_ck_scheme;

typedef struct {
    CK_MECHANISM_TYPE type;
    km_ck_scheme scheme;
    CK_FLAGS uses;
    CK_KEY_TYPE key_type;
    uint32_t hash; // The keymill.v1.HashAlgorithm that its name has, or 0.
} km_ck_mechanism;

extern const km_ck_mechanism km_ck_mechanisms[];
extern const size_t km_ck_mechanism_count;

// NULL if there is none.
const km_ck_mechanism *km_ck_mechanism_find(CK_MECHANISM_TYPE type);
CK_MECHANISM_INFO km_ck_mechanism_info(const km_ck_mechanism *mechanism);

// The spans borrow from the application.
typedef struct {
    const km_ck_mechanism *mechanism;
    const km_hash_type *hash, *mgf1_hash; // NULL where neither the name nor the parameters have one.
    uint32_t salt_bytes;
    km_span associated_data; // Or OAEP's label.
    km_span peer_point;
    uint8_t *iv;
} km_ck_parameters;

enum { KM_CK_GCM_IV_BYTES = 12, KM_CK_GCM_TAG_BYTES = 16 };

// Refuses a mechanism that does not have this use, which is a flag such as CKF_SIGN.
KM_CK_RESULT km_ck_parameters_read(const km_ck_call *call, const CK_MECHANISM *given, CK_FLAGS use,
                                   km_ck_parameters *out);
