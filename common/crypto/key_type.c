#include "common/crypto/key_type.h"

#include <strings.h>

#include "common/formats/protobuf.h"

enum {
    AEAD_USES = KM_USE_ENCRYPT | KM_USE_HMAC | KM_USE_DERIVE,
    SIGNING_USES = KM_USE_SIGN | KM_USE_HMAC,
    RSA_USES = KM_USE_ENCRYPT | SIGNING_USES,
};

const km_key_type km_key_types[] = {
    {"aes128-gcm96", "AES-128-GCM", NULL, KM_FAMILY_AEAD, 128, AEAD_USES, true, 0, 0},
    {"aes256-gcm96", "AES-256-GCM", NULL, KM_FAMILY_AEAD, 256, AEAD_USES, true, 0, 0},
    {"chacha20-poly1305", "ChaCha20-Poly1305", NULL, KM_FAMILY_AEAD, 256, AEAD_USES, false, 0, 0},
    {"rsa-2048", "RSA", NULL, KM_FAMILY_RSA, 2048, RSA_USES, true, 600, 20},
    {"rsa-3072", "RSA", NULL, KM_FAMILY_RSA, 3072, RSA_USES, true, 1900, 40},
    {"rsa-4096", "RSA", NULL, KM_FAMILY_RSA, 4096, RSA_USES, true, 4400, 70},
    {"ecdsa-p256", "EC", "P-256", KM_FAMILY_ECDSA, 256, SIGNING_USES, true, 22, 65},
    {"ecdsa-p384", "EC", "P-384", KM_FAMILY_ECDSA, 384, SIGNING_USES, true, 900, 750},
    {"ecdsa-p521", "EC", "P-521", KM_FAMILY_ECDSA, 521, SIGNING_USES, true, 280, 550},
    {"ed25519", "ED25519", NULL, KM_FAMILY_EDDSA, 256, SIGNING_USES | KM_USE_DERIVE, true, 40, 120},
    {"hmac", "HMAC", NULL, KM_FAMILY_HMAC, 256, KM_USE_HMAC, true, 0, 0},
};
const size_t km_key_type_count = KM_COUNT(km_key_types);

// In the order of their ids.
const km_hash_type km_hash_types[] = {
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA224, "sha224", "sha2-224", "SHA2-224", 28, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256, "sha256", "sha2-256", "SHA2-256", 32, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA384, "sha384", "sha2-384", "SHA2-384", 48, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA512, "sha512", "sha2-512", "SHA2-512", 64, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_224, "sha3-224", "sha3-224", "SHA3-224", 28, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_256, "sha3-256", "sha3-256", "SHA3-256", 32, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_384, "sha3-384", "sha3-384", "SHA3-384", 48, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_512, "sha3-512", "sha3-512", "SHA3-512", 64, false},
    {PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1, "sha1", "sha1", "SHA1", 20, true},
};
const size_t km_hash_type_count = KM_COUNT(km_hash_types);

km_status km_key_type_find(km_span name, const km_key_type **out) {
    for (size_t i = 0; i < km_key_type_count; i++)
        if (km_span_is(name, km_key_types[i].name)) {
            *out = &km_key_types[i];
            return KM_SUCCESS;
        }
    KM_AUTO(km_buffer) names = {0};
    for (size_t i = 0; i < km_key_type_count; i++)
        km_buffer_printf(&names, "%s%s", i ? ", " : "", km_key_types[i].name);
    name.len = KM_MIN(name.len, 40);
    return km_fail(KM_INVALID, "the key type '%.*s' is not supported; use one of %s", KM_SHOW(name),
                   km_buffer_text(&names));
}

const km_hash_type *km_hash_type_by_id(uint64_t id) {
    if (id == PB__HASH_ALGORITHM__HASH_ALGORITHM_UNSPECIFIED)
        id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256;
    return id <= km_hash_type_count ? &km_hash_types[id - 1] : NULL;
}

km_status km_hash_type_find(km_span name, const km_hash_type **out) {
    char text[16];
    for (size_t i = 0; km_span_to_text(name, text, sizeof text) && i < km_hash_type_count; i++)
        if (strcasecmp(text, km_hash_types[i].name) == 0 || strcasecmp(text, km_hash_types[i].vault_name) == 0) {
            *out = &km_hash_types[i];
            return KM_SUCCESS;
        }
    name.len = KM_MIN(name.len, 40);
    return km_fail(KM_INVALID,
                   "the hash '%.*s' is not supported; use sha224, sha256, sha384, sha512 or sha3-224 to sha3-512",
                   KM_SHOW(name));
}
