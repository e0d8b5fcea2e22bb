#include "common/crypto/key_type.h"

#include <strings.h>

#include "common/base/limits.h"
#include "common/crypto/aead.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_family.h"
#include "common/formats/protobuf.h"

// No header declares the families, so that other code does not come to depend on which one a key has.
extern const km_key_family km_aead_family, km_hmac_family, km_rsa_family, km_ecdsa_family, km_eddsa_family,
    km_ecdh_family, km_xdh_family, km_mldsa_family, km_mlkem_family, km_aes_family, km_stored_family;

// A signature of up to this size reaches a worker whatever the key's type, and is judged there.
enum { MIN_SIGNATURE_LIMIT_BYTES = 1024 };
enum { SYMMETRIC_MEMORY_BYTES = 176, PAIR_MEMORY_BYTES = 8192, RSA_MEMORY_BYTES_PER_BIT = 10 };
enum { OAEP_SHA256_OVERHEAD_BYTES = 2 * 32 + 2 }; // RFC 8017, 7.1.1.

#define MECHANISM(name) PB__MECHANISM_ALGORITHM__MECHANISM_ALGORITHM_##name

// The fields that the rows of one family have in common.
// clang-format off
#define AEAD_FIELDS                                           \
    .family = &km_aead_family,                                \
    .uses = KM_USE_ENCRYPT | KM_USE_HMAC | KM_USE_DERIVE |    \
            KM_USE_CONVERGE,                                  \
    .takes = KM_TAKES_ASSOCIATED_DATA,                        \
    .ciphertext_overhead_bytes = KM_AEAD_EXTRA_BYTES,         \
    .nonce_bytes = KM_AEAD_NONCE_BYTES,                       \
    .memory_bytes = SYMMETRIC_MEMORY_BYTES,                   \
    .imports_per_call = 5000

#define RSA_FIELDS(modulus_bits)                                                   \
    .family = &km_rsa_family,                                                      \
    .algorithm = "RSA",                                                            \
    .mechanism_algorithm = MECHANISM(RSA),                                         \
    .uses = KM_USE_ENCRYPT | KM_USE_SIGN | KM_USE_HMAC | KM_USE_OBJECT_ENCRYPT |   \
            KM_USE_OAEP,                                                           \
    .takes = KM_TAKES_HASH | KM_TAKES_PADDING,                                     \
    .is_asymmetric = true,                                                         \
    .bits = (modulus_bits),                                                        \
    .key_bytes = (modulus_bits) / 8,                                               \
    .max_signature_bytes = (modulus_bits) / 8,                                     \
    .max_plaintext_bytes = (modulus_bits) / 8 - OAEP_SHA256_OVERHEAD_BYTES,        \
    .ciphertext_overhead_bytes = OAEP_SHA256_OVERHEAD_BYTES,                       \
    .memory_bytes = PAIR_MEMORY_BYTES + (modulus_bits) * RSA_MEMORY_BYTES_PER_BIT, \
    .imports_per_call = 500

#define ECDSA_FIELDS(curve_bits)             \
    .family = &km_ecdsa_family,              \
    .algorithm = "EC",                       \
    .mechanism_algorithm = MECHANISM(ECDSA), \
    .uses = KM_USE_SIGN | KM_USE_HMAC,       \
    .takes = KM_TAKES_HASH,                  \
    .is_asymmetric = true,                   \
    .bits = (curve_bits),                    \
    .key_bytes = ((curve_bits) + 7) / 8,     \
    .memory_bytes = PAIR_MEMORY_BYTES,       \
    .imports_per_call = 2000

#define ECDH_FIELDS(curve_bits)          \
    .family = &km_ecdh_family,           \
    .algorithm = "EC",                   \
    .uses = KM_USE_AGREE | KM_USE_HMAC,  \
    .is_asymmetric = true,               \
    .fips_approved = true,               \
    .needs_upgrade = true,               \
    .bits = (curve_bits),                \
    .key_bytes = ((curve_bits) + 7) / 8, \
    .memory_bytes = PAIR_MEMORY_BYTES,   \
    .imports_per_call = 2000

// An AlgorithmIdentifier without parameters, for 2.16.840.1.101.3.4.KIND.NUMBER.
#define NIST_ALGORITHM(kind, number) \
    {(const uint8_t[]){0x30, 11, 6, 9, 0x60, 0x86, 0x48, 1, 0x65, 3, 4, (kind), (number)}, 13}

#define POST_QUANTUM_FIELDS  \
    .needs_openssl = "3.5",  \
    .is_asymmetric = true,   \
    .fips_approved = true,   \
    .needs_upgrade = true,   \
    .max_versions = 1000,    \
    .imports_per_call = 500

#define MLDSA_FIELDS(set, number)                               \
    POST_QUANTUM_FIELDS,                                        \
    .family = &km_mldsa_family,                                 \
    .algorithm = "ML-DSA-" set,                                 \
    .jws_algorithm = "ML-DSA-" set,                             \
    .algorithm_id = NIST_ALGORITHM(3, number),                  \
    .vault_alias = {.type = "ml-dsa", .parameter_set = (set)},  \
    .uses = KM_USE_SIGN | KM_USE_HMAC,                          \
    .takes = KM_TAKES_MU,                                       \
    .key_bytes = 32

#define MLKEM_FIELDS(set, number)              \
    POST_QUANTUM_FIELDS,                       \
    .family = &km_mlkem_family,                \
    .algorithm = "ML-KEM-" set,                \
    .algorithm_id = NIST_ALGORITHM(4, number), \
    .uses = KM_USE_ENCAPSULATE | KM_USE_HMAC,  \
    .key_bytes = 64

#define STORED_FIELDS                       \
    .family = &km_stored_family,            \
    .object_only = true,                    \
    .is_own_hmac_key = true,                \
    .fips_approved = true,                  \
    .key_bytes = 1,                         \
    .max_key_bytes = KM_MAX_OBJECT_BYTES,   \
    .memory_bytes = SYMMETRIC_MEMORY_BYTES

const km_key_type km_key_types[] = {
    {.name = "aes128-gcm96", AEAD_FIELDS, .algorithm = "AES-128-GCM", .key_bytes = 16, .fips_approved = true},
    {.name = "aes256-gcm96", AEAD_FIELDS, .algorithm = "AES-256-GCM", .key_bytes = 32, .fips_approved = true},
    {.name = "chacha20-poly1305", AEAD_FIELDS, .algorithm = "ChaCha20-Poly1305", .key_bytes = 32},

    {.name = "rsa-2048", RSA_FIELDS(2048), .fips_approved = true, .private_us = 600, .public_us = 20},
    {.name = "rsa-3072", RSA_FIELDS(3072), .fips_approved = true, .private_us = 1900, .public_us = 40},
    {.name = "rsa-4096", RSA_FIELDS(4096), .fips_approved = true, .private_us = 4400, .public_us = 70},

    {.name = "ecdsa-p256", ECDSA_FIELDS(256), .curve = "P-256", .jws_algorithm = "ES256", .fips_approved = true,
     .max_signature_bytes = 72, .private_us = 22, .public_us = 65},
    {.name = "ecdsa-p384", ECDSA_FIELDS(384), .curve = "P-384", .jws_algorithm = "ES384", .fips_approved = true,
     .max_signature_bytes = 104, .private_us = 900, .public_us = 750},
    {.name = "ecdsa-p521", ECDSA_FIELDS(521), .curve = "P-521", .jws_algorithm = "ES512", .fips_approved = true,
     .max_signature_bytes = 139, .private_us = 280, .public_us = 550},

    // These follow ECDSA, because an EC key that comes without a type is taken for the first row that fits it.
    {.name = "ecdh-p256", ECDH_FIELDS(256), .curve = "P-256", .private_us = 65},
    {.name = "ecdh-p384", ECDH_FIELDS(384), .curve = "P-384", .private_us = 900},
    {.name = "ecdh-p521", ECDH_FIELDS(521), .curve = "P-521", .private_us = 400},

    {.name = "x25519", .family = &km_xdh_family, .algorithm = "X25519",
     .uses = KM_USE_AGREE | KM_USE_HMAC, .is_asymmetric = true, .needs_upgrade = true,
     .key_bytes = 32, .raw_public_key_bytes = 32,
     .private_us = 45, .memory_bytes = PAIR_MEMORY_BYTES, .imports_per_call = 5000},

    {.name = "mlkem-768", MLKEM_FIELDS("768", 2), .raw_public_key_bytes = 1184, .kem_ciphertext_bytes = 1088,
     .private_us = 35, .public_us = 25, .memory_bytes = 12 << 10},
    {.name = "mlkem-1024", MLKEM_FIELDS("1024", 3), .raw_public_key_bytes = 1568, .kem_ciphertext_bytes = 1568,
     .private_us = 45, .public_us = 30, .memory_bytes = 16 << 10},

    {.name = "mldsa-44", MLDSA_FIELDS("44", 17), .raw_public_key_bytes = 1312, .max_signature_bytes = 2420,
     .private_us = 600, .public_us = 120, .memory_bytes = 26 << 10},
    {.name = "mldsa-65", MLDSA_FIELDS("65", 18), .raw_public_key_bytes = 1952, .max_signature_bytes = 3309,
     .private_us = 1000, .public_us = 190, .memory_bytes = 36 << 10},
    {.name = "mldsa-87", MLDSA_FIELDS("87", 19), .raw_public_key_bytes = 2592, .max_signature_bytes = 4627,
     .private_us = 1200, .public_us = 300, .memory_bytes = 46 << 10},

    {.name = "ed25519", .family = &km_eddsa_family, .algorithm = "Ed25519", .jws_algorithm = "EdDSA",
     .mechanism_algorithm = MECHANISM(ED25519),
     .uses = KM_USE_SIGN | KM_USE_HMAC | KM_USE_DERIVE, .is_asymmetric = true, .fips_approved = true,
     .key_bytes = 32, .raw_public_key_bytes = 32, .max_signature_bytes = 64,
     .private_us = 40, .public_us = 120, .memory_bytes = PAIR_MEMORY_BYTES, .imports_per_call = 5000},

    {.name = "hmac", .family = &km_hmac_family, .algorithm = "HMAC",
     .uses = KM_USE_HMAC | KM_USE_OBJECT_HMAC, .is_own_hmac_key = true, .fips_approved = true,
     .key_bytes = KM_MIN_HMAC_KEY_BYTES, .max_key_bytes = KM_MAX_HMAC_KEY_BYTES, .min_object_key_bytes = 16,
     .memory_bytes = SYMMETRIC_MEMORY_BYTES, .imports_per_call = 5000},

    {.name = "aes", .family = &km_aes_family, .algorithm = "AES", .object_only = true,
     .mechanism_algorithm = MECHANISM(AES),
     .uses = KM_USE_OBJECT_ENCRYPT | KM_USE_OBJECT_HMAC, .is_own_hmac_key = true, .fips_approved = true,
     .key_bytes = 16, .max_key_bytes = 32, .nonce_bytes = KM_AEAD_NONCE_BYTES, .memory_bytes = SYMMETRIC_MEMORY_BYTES},
    {.name = KM_BYTES_KEY_TYPE, STORED_FIELDS},
    {.name = KM_CERTIFICATE_KEY_TYPE, STORED_FIELDS, .pem_label = "CERTIFICATE"},
};
// clang-format on
const size_t km_key_type_count = KM_COUNT(km_key_types);

// In the order of their ids.
// clang-format off
const km_hash_type km_hash_types[] = {
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA224,
     .name = "sha224", .vault_name = "sha2-224", .algorithm = "SHA2-224", .digest_bytes = 28},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256,
     .name = "sha256", .vault_name = "sha2-256", .algorithm = "SHA2-256", .digest_bytes = 32},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA384,
     .name = "sha384", .vault_name = "sha2-384", .algorithm = "SHA2-384", .digest_bytes = 48},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA512,
     .name = "sha512", .vault_name = "sha2-512", .algorithm = "SHA2-512", .digest_bytes = 64},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_224,
     .name = "sha3-224", .vault_name = "sha3-224", .algorithm = "SHA3-224", .digest_bytes = 28},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_256,
     .name = "sha3-256", .vault_name = "sha3-256", .algorithm = "SHA3-256", .digest_bytes = 32},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_384,
     .name = "sha3-384", .vault_name = "sha3-384", .algorithm = "SHA3-384", .digest_bytes = 48},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_512,
     .name = "sha3-512", .vault_name = "sha3-512", .algorithm = "SHA3-512", .digest_bytes = 64},
    {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1,
     .name = "sha1", .vault_name = "sha1", .algorithm = "SHA1", .digest_bytes = 20, .import_only = true},
};
// clang-format on
const size_t km_hash_type_count = KM_COUNT(km_hash_types);

const km_hash_type km_hash_none = {.id = PB__HASH_ALGORITHM__HASH_ALGORITHM_NONE, .name = "none", .vault_name = "none"};

void km_key_types_list_native(km_buffer *out) {
    for (size_t i = 0; i < km_key_type_count; i++)
        if (!km_key_types[i].object_only)
            km_buffer_printf(out, "%s%s", i ? ", " : "", km_key_types[i].name);
}

// The whole names would not fit in a message, so those of one family share their stem: "rsa-2048/3072/4096".
static void list_native_briefly(km_buffer *out) {
    const char *previous = "";
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++) {
        if (type->object_only)
            continue;
        size_t stem_bytes = strcspn(type->name, "-") + 1;
        if (strncmp(type->name, previous, stem_bytes) == 0)
            km_buffer_printf(out, "/%s", type->name + stem_bytes);
        else
            km_buffer_printf(out, "%s%s", *previous ? ", " : "", type->name);
        previous = type->name;
    }
}

static KM_RESULT unsupported_type(km_span name) {
    KM_AUTO(km_buffer) names = {0};
    list_native_briefly(&names);
    name.len = KM_MIN(name.len, 40);
    return km_fail(KM_INVALID, "the key type '%.*s' is not supported; use one of %s", KM_SHOW(name),
                   km_buffer_text(&names));
}

km_status km_key_type_find(km_span name, const km_key_type **out) {
    for (size_t i = 0; i < km_key_type_count; i++)
        if (km_span_is(name, km_key_types[i].name)) {
            *out = &km_key_types[i];
            return KM_SUCCESS;
        }
    return unsupported_type(name);
}

km_status km_key_type_find_native(km_span name, const km_key_type **out) {
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(name, &type));
    if (type->object_only)
        return unsupported_type(name);
    *out = type;
    return KM_SUCCESS;
}

km_status km_key_type_check_derivation(const km_key_type *type, bool derived, bool convergent) {
    if (convergent && !(type->uses & KM_USE_CONVERGE))
        return km_fail(KM_INVALID, "a key of type %s cannot be convergent", type->name);
    if (convergent && !derived)
        return km_fail(KM_INVALID, "a convergent key must also be derived");
    if (derived && !(type->uses & KM_USE_DERIVE))
        return km_fail(KM_INVALID, "a key of type %s cannot be derived", type->name);
    return KM_SUCCESS;
}

km_status km_key_type_check_public_only(const km_key_type *type, bool derived) {
    if (!type->is_asymmetric)
        return km_fail(KM_INVALID, "a key of type %s has no public key; name the type of the key pair", type->name);
    if (derived)
        return km_fail(KM_INVALID, "a derived key cannot be only a public key: deriving needs the private key");
    return KM_SUCCESS;
}

uint32_t km_key_type_max_versions(const char *name) {
    const km_key_type *type = NULL;
    bool is_known = km_key_type_find(km_span_of(name), &type).code == KM_OK;
    return is_known && type->max_versions ? type->max_versions : KM_MAX_KEY_VERSIONS;
}

km_status km_key_type_check_object_size(const km_key_type *type, size_t len) {
    if (type->min_object_key_bytes && len >= type->min_object_key_bytes && len < type->key_bytes)
        return KM_SUCCESS;
    return type->family->check_key_size(type, len);
}

km_status km_hmac_key_check_size(size_t len) {
    if (len < KM_MIN_HMAC_KEY_BYTES || len > KM_MAX_HMAC_KEY_BYTES)
        return km_fail(KM_INVALID, "an HMAC key has %d to %d bytes, not %zu", KM_MIN_HMAC_KEY_BYTES,
                       KM_MAX_HMAC_KEY_BYTES, len);
    return KM_SUCCESS;
}

size_t km_signature_limit_bytes(void) {
    size_t limit = MIN_SIGNATURE_LIMIT_BYTES;
    for (size_t i = 0; i < km_key_type_count; i++)
        limit = KM_MAX(limit, KM_ENVELOPE_HEADER_BYTES + km_key_types[i].max_signature_bytes);
    return limit;
}

const km_hash_type *km_hash_type_by_id(uint64_t id) {
    if (id == PB__HASH_ALGORITHM__HASH_ALGORITHM_UNSPECIFIED)
        id = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256;
    return id <= km_hash_type_count ? &km_hash_types[id - 1] : NULL;
}

km_status km_hash_type_find(km_span name, const km_hash_type **out) {
    char text[16];
    for (size_t i = 0; km_span_to_text(name, text, sizeof text) && i <= km_hash_type_count; i++) {
        const km_hash_type *hash = i < km_hash_type_count ? &km_hash_types[i] : &km_hash_none;
        if (strcasecmp(text, hash->name) == 0 || strcasecmp(text, hash->vault_name) == 0) {
            *out = hash;
            return KM_SUCCESS;
        }
    }
    name.len = KM_MIN(name.len, 40);
    return km_fail(KM_INVALID,
                   "the hash '%.*s' is not supported; use sha224, sha256, sha384, sha512 or sha3-224 to sha3-512",
                   KM_SHOW(name));
}
