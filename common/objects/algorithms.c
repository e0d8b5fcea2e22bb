#include "common/objects/algorithms.h"

#include "common/kmip/names.h"

static const char *const aes[] = {"aes", NULL};
static const char *const hmac[] = {"hmac", NULL};
static const char *const rsa[] = {"rsa-2048", "rsa-3072", "rsa-4096", NULL};
static const char *const ec[] = {"ecdsa-p256", "ecdsa-p384", "ecdsa-p521", NULL};
static const char *const ed25519[] = {"ed25519", NULL};

#define ALGORITHM(name, ...) \
    { .id = KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_##name, __VA_ARGS__ }

static const km_object_algorithm algorithms[] = {
    ALGORITHM(AES, .types = aes, .default_bits = 256),
    ALGORITHM(HMAC_SHA1, .types = hmac, .default_bits = 160),
    ALGORITHM(HMAC_SHA224, .types = hmac, .default_bits = 224),
    ALGORITHM(HMAC_SHA256, .types = hmac, .default_bits = 256),
    ALGORITHM(HMAC_SHA384, .types = hmac, .default_bits = 384),
    ALGORITHM(HMAC_SHA512, .types = hmac, .default_bits = 512),
    ALGORITHM(HMAC_SHA3_224, .types = hmac, .default_bits = 224),
    ALGORITHM(HMAC_SHA3_256, .types = hmac, .default_bits = 256),
    ALGORITHM(HMAC_SHA3_384, .types = hmac, .default_bits = 384),
    ALGORITHM(HMAC_SHA3_512, .types = hmac, .default_bits = 512),

    ALGORITHM(RSA, .pair_algorithm = "RSA", .types = rsa, .default_bits = 2048),
    ALGORITHM(RSA, .pair_algorithm = "RSA-PSS"),
    ALGORITHM(EC, .pair_algorithm = "EC", .types = ec, .default_bits = 256),
    ALGORITHM(ECDSA, .pair_algorithm = "EC", .types = ec, .default_bits = 256),
    ALGORITHM(ECDH, .pair_algorithm = "EC", .types = ec, .default_bits = 256),
    ALGORITHM(ECMQV, .pair_algorithm = "EC"),
    ALGORITHM(ED25519, .pair_algorithm = "Ed25519", .types = ed25519, .default_bits = 256),
    ALGORITHM(ED448, .pair_algorithm = "Ed448"),
    ALGORITHM(DSA, .pair_algorithm = "DSA"),
    ALGORITHM(DH, .pair_algorithm = "DH"),
};

static const struct {
    const char *const *types;
    uint32_t id;
    unsigned bits;
} curves[] = {
    {.types = ec, .id = KM_KMIP_RECOMMENDED_CURVE_P_256, .bits = 256},
    {.types = ec, .id = KM_KMIP_RECOMMENDED_CURVE_P_384, .bits = 384},
    {.types = ec, .id = KM_KMIP_RECOMMENDED_CURVE_P_521, .bits = 521},
    {.types = ed25519, .id = KM_KMIP_RECOMMENDED_CURVE_CURVE25519, .bits = 256},
};

const km_object_algorithm *km_object_algorithm_by_id(uint32_t id) {
    for (size_t i = 0; i < KM_COUNT(algorithms); i++)
        if (algorithms[i].id == id)
            return &algorithms[i];
    return NULL;
}

const km_object_algorithm *km_object_algorithm_of(const EVP_PKEY *key) {
    for (size_t i = 0; i < KM_COUNT(algorithms); i++)
        if (algorithms[i].pair_algorithm && EVP_PKEY_is_a(key, algorithms[i].pair_algorithm))
            return &algorithms[i];
    return NULL;
}

km_status km_object_algorithm_check(uint32_t id) {
    if (id == KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_DES || id == KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_DES3)
        return km_fail(KM_INVALID,
                       "DES and 3DES are too weak, so Keymill neither makes nor stores their keys; use AES");
    return KM_SUCCESS;
}

const char *km_object_algorithm_name(uint32_t id) {
    return km_kmip_value_name(KM_TAG_CRYPTOGRAPHIC_ALGORITHM, id) ?: "a vendor's algorithm";
}

static bool has_size(const km_key_type *type, int64_t bits) {
    if (!type->is_asymmetric)
        return bits > 0 && bits % 8 == 0 && km_key_type_check_object_size(type, (size_t)bits / 8).code == KM_OK;
    // A type that has no `bits` has only one size, which people give as 253, 255 or 256 bits for Ed25519.
    return type->bits ? bits == type->bits : (bits + 7) / 8 == (int64_t)type->key_bytes;
}

const km_key_type *km_object_key_type(const km_object_algorithm *algorithm, int64_t bits) {
    for (const char *const *name = algorithm ? algorithm->types : NULL; name && *name; name++) {
        const km_key_type *type = NULL;
        if (km_key_type_find(km_span_of(*name), &type).code == KM_OK && has_size(type, bits))
            return type;
    }
    return NULL;
}

unsigned km_object_curve_bits(const km_object_algorithm *algorithm, uint32_t curve) {
    for (size_t i = 0; i < KM_COUNT(curves); i++)
        if (curves[i].id == curve && curves[i].types == algorithm->types)
            return curves[i].bits;
    return 0;
}
