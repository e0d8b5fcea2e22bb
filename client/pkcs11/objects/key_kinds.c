#include "client/pkcs11/objects/key_kinds.h"

#define BYTES(literal) \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

// Object identifiers in DER, from RFC 8017, RFC 5480 and RFC 8410.
#define RSA_ENCRYPTION "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01"
#define EC_PUBLIC_KEY "\x06\x07\x2a\x86\x48\xce\x3d\x02\x01"
#define P256 "\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"
#define P384 "\x06\x05\x2b\x81\x04\x00\x22"
#define P521 "\x06\x05\x2b\x81\x04\x00\x23"
#define ED25519 "\x06\x03\x2b\x65\x70"
#define X25519 "\x06\x03\x2b\x65\x6e"
#define NO_PARAMETERS "\x05\x00"
#define SEQUENCE(length, contents) BYTES("\x30" length contents)

// clang-format off
#define RSA_FIELDS \
    .key_type = CKK_RSA, .generation = CKM_RSA_PKCS_KEY_PAIR_GEN, \
    .algorithm = SEQUENCE("\x0d", RSA_ENCRYPTION NO_PARAMETERS)
#define EC_FIELDS(length, oid) \
    .key_type = CKK_EC, .generation = CKM_EC_KEY_PAIR_GEN, \
    .algorithm = SEQUENCE(length, EC_PUBLIC_KEY oid), .curve = BYTES(oid)
#define AES_FIELDS .key_type = CKK_AES, .generation = CKM_AES_KEY_GEN

static const km_ck_key_kind kinds[] = {
    {.type_name = "rsa-2048", RSA_FIELDS},
    {.type_name = "rsa-3072", RSA_FIELDS},
    {.type_name = "rsa-4096", RSA_FIELDS},
    {.type_name = "ecdsa-p256", EC_FIELDS("\x13", P256)},
    {.type_name = "ecdsa-p384", EC_FIELDS("\x10", P384)},
    {.type_name = "ecdsa-p521", EC_FIELDS("\x10", P521)},
    {.type_name = "ecdh-p256", EC_FIELDS("\x13", P256)},
    {.type_name = "ecdh-p384", EC_FIELDS("\x10", P384)},
    {.type_name = "ecdh-p521", EC_FIELDS("\x10", P521)},
    {.type_name = "ed25519", .key_type = CKK_EC_EDWARDS, .generation = CKM_EC_EDWARDS_KEY_PAIR_GEN,
     .algorithm = SEQUENCE("\x05", ED25519), .curve = BYTES(ED25519), .curve_name = BYTES("\x13\x0c" "edwards25519")},
    {.type_name = "x25519", .key_type = CKK_EC_MONTGOMERY, .generation = CKM_EC_MONTGOMERY_KEY_PAIR_GEN,
     .algorithm = SEQUENCE("\x05", X25519), .curve = BYTES(X25519), .curve_name = BYTES("\x13\x0a" "curve25519")},
    {.type_name = "aes128-gcm96", AES_FIELDS},
    {.type_name = "aes256-gcm96", AES_FIELDS},
    {.type_name = "aes", AES_FIELDS},
    {.type_name = "hmac", .key_type = CKK_GENERIC_SECRET, .generation = CKM_GENERIC_SECRET_KEY_GEN},
};
// clang-format on

const km_key_type *km_ck_key_kind_type(const km_ck_key_kind *kind) {
    const km_key_type *type = NULL;
    if (km_key_type_find(km_span_of(kind->type_name), &type).code != KM_OK)
        km_panic("a kind of key has no type");
    return type;
}

const km_ck_key_kind *km_ck_key_kind_named(const char *type_name) {
    for (const km_ck_key_kind *kind = kinds; kind < kinds + KM_COUNT(kinds); kind++)
        if (strcmp(kind->type_name, type_name) == 0)
            return kind;
    return NULL;
}

const km_ck_key_kind *km_ck_key_kind_of_rsa(CK_ULONG modulus_bits) {
    for (const km_ck_key_kind *kind = kinds; kind < kinds + KM_COUNT(kinds); kind++)
        if (kind->key_type == CKK_RSA && km_ck_key_kind_type(kind)->bits == modulus_bits)
            return kind;
    return NULL;
}

const km_ck_key_kind *km_ck_key_kind_of_curve(CK_KEY_TYPE key_type, km_span ec_params, bool agrees) {
    for (const km_ck_key_kind *kind = kinds; kind < kinds + KM_COUNT(kinds) && ec_params.len > 0; kind++) {
        bool has_curve = km_span_equal(ec_params, kind->curve) || km_span_equal(ec_params, kind->curve_name);
        if (kind->key_type != key_type || !has_curve)
            continue;
        if (key_type != CKK_EC || agrees == !!(km_ck_key_kind_type(kind)->uses & KM_USE_AGREE))
            return kind;
    }
    return NULL;
}

const km_ck_key_kind *km_ck_key_kind_of_secret(CK_KEY_TYPE key_type, size_t value_bytes) {
    enum { AES_192_BYTES = 24 };
    if (key_type == CKK_GENERIC_SECRET)
        return value_bytes > 0 ? km_ck_key_kind_named("hmac") : NULL;
    if (key_type == CKK_AES && value_bytes == AES_192_BYTES)
        return km_ck_key_kind_named("aes");
    for (const km_ck_key_kind *kind = kinds; kind < kinds + KM_COUNT(kinds); kind++)
        if (key_type == CKK_AES && kind->key_type == CKK_AES && km_ck_key_kind_type(kind)->key_bytes == value_bytes)
            return kind;
    return NULL;
}
