// Public keys and certificates as the separate values that PKCS#11 has for them, and keys put together from such
// values.
//
// This does not use OpenSSL's decoders, for two reasons. They take a large part of a millisecond for each key, and
// applications read every key in the token. And they fail in a host whose default engine is the one that calls us.
#pragma once

#include "client/pkcs11/objects/key_kinds.h"
#include "common/base/arena.h"

// RSA has the first two, without leading zeros. The other keys have a point.
typedef struct {
    km_span modulus, exponent, point;
} km_ck_public_parts;

// Each is a whole element of DER.
typedef struct {
    km_span serial_number, issuer, subject, public_key;
} km_ck_certificate_parts;

// The numbers of RFC 8017's RSAPrivateKey, in its order.
enum { KM_CK_RSA_NUMBERS = 8 };

// These two allocate nothing, and borrow from the DER. A public key is a SubjectPublicKeyInfo.
bool km_ck_public_key_split(const km_ck_key_kind *kind, km_span der, km_ck_public_parts *out);
bool km_ck_certificate_split(km_span der, km_ck_certificate_parts *out);

// Applications give a point bare or in an OCTET STRING. Empty if it is neither, or has a size that the curve has not.
km_span km_ck_point_unwrap(const km_ck_key_kind *kind, km_span given);
km_span km_ck_number_trim(km_span number);
CK_ULONG km_ck_number_bits(km_span number);

// These check nothing: whoever uses the key does. A private key is PKCS#8.
km_span km_ck_public_key_join(const km_ck_key_kind *kind, const km_ck_public_parts *parts, km_arena *arena);
km_span km_ck_rsa_private_key_join(const km_ck_key_kind *kind, const km_span numbers[KM_CK_RSA_NUMBERS],
                                   km_arena *arena);
// Empty if the value has a size that the curve has not.
km_span km_ck_curve_private_key_join(const km_ck_key_kind *kind, km_span value, km_arena *arena);
