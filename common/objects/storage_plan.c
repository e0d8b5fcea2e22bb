// The plan of an object whose material the caller brings. No error quotes the material.
//
// Only what was parsed as a key of a pair, or as a certificate, gets a Digest. Anything else may be a password, or come
// from one, and its hash in a dump of the database would let guesses be tested.
#include <openssl/err.h>

#include "common/crypto/key_der.h"
#include "common/objects/algorithms.h"
#include "common/objects/certificate_attributes.h"
#include "common/objects/key_format.h"
#include "common/objects/material_plan.h"

// A larger public key is not kept beside the material, whose wrap has no room for it.
enum { MAX_PUBLIC_KEY_BYTES = 4096 };
// KMIP names no type of opaque data. This is the first number that it leaves to vendors.
#define UNNAMED_OPAQUE_DATA_TYPE INT64_C(0x80000000)

static KM_RESULT add_digest(km_material_plan *plan, km_span material, km_arena *arena) {
    uint8_t digest[EVP_MAX_MD_SIZE];
    size_t len = 0;
    if (!EVP_Q_digest(NULL, "SHA2-256", NULL, material.data, material.len, digest, &len))
        return km_fail_openssl("hash an object");
    km_material_plan_add_digest(plan, (km_span){digest, len}, arena);
    return KM_SUCCESS;
}

static KM_RESULT wrong_length(int64_t bits, int64_t stated) {
    return km_fail(KM_INVALID, "the key has %lld bits, but its CryptographicLength is %lld", (long long)bits,
                   (long long)stated);
}

static KM_RESULT plan_symmetric_key(km_material_plan *plan, km_span material, km_arena *arena, km_object_fault *fault) {
    KM_TRY(km_material_plan_bare_format(plan, KM_KMIP_KEY_FORMAT_TYPE_RAW, arena, fault));
    uint32_t algorithm = (uint32_t)km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_ALGORITHM);
    if (algorithm == 0)
        return km_fail(KM_INVALID, "a symmetric key needs the attribute 'CryptographicAlgorithm'");
    KM_TRY(km_object_algorithm_check(algorithm));
    const km_object_algorithm *row = km_object_algorithm_by_id(algorithm);
    if (row && row->pair_algorithm)
        return km_fail(KM_INVALID, "%s has no symmetric keys", km_object_algorithm_name(algorithm));

    int64_t bits = 8 * (int64_t)material.len;
    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH, bits, arena);
    int64_t stated = km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH);
    if (stated != bits)
        return wrong_length(bits, stated);
    plan->type = km_object_key_type(row, bits) ?: plan->type;
    return KM_SUCCESS;
}

// KMIP has no algorithm for some keys, such as X25519's, so for those the caller's word stands.
static KM_RESULT take_algorithm(km_material_plan *plan, const EVP_PKEY *key, km_arena *arena) {
    const km_object_algorithm *found = km_object_algorithm_of(key);
    if (!found)
        return KM_SUCCESS;
    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, found->id, arena);

    uint32_t id = (uint32_t)km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_ALGORITHM);
    const km_object_algorithm *stated = km_object_algorithm_by_id(id);
    if (id != found->id && !(stated && stated->pair_algorithm && EVP_PKEY_is_a(key, stated->pair_algorithm)))
        return km_fail(KM_INVALID, "the key is for %s, but its CryptographicAlgorithm is %s",
                       km_object_algorithm_name(found->id), km_object_algorithm_name(id));
    return KM_SUCCESS;
}

static KM_RESULT describe_key(km_material_plan *plan, const EVP_PKEY *key, km_arena *arena) {
    KM_TRY(take_algorithm(plan, key, arena));
    int64_t bits = KM_MAX(EVP_PKEY_get_bits(key), 0);
    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH, bits, arena);
    // Lengths are compared in bytes, because programs disagree on the last bits of some keys.
    int64_t stated = km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH);
    return (stated + 7) / 8 == (bits + 7) / 8 ? KM_SUCCESS : wrong_length(bits, stated);
}

// GetPublicKey then answers for the object, although no worker computes with it.
static void keep_public_key(km_material_plan *plan, const EVP_PKEY *key, km_arena *arena) {
    KM_AUTO(km_buffer) der = {0};
    if (km_public_key_to_der(key, &der).code == KM_OK && der.len <= MAX_PUBLIC_KEY_BYTES)
        plan->public_key = km_arena_copy(arena, km_buffer_span(&der));
}

// The format that the bytes are in, for a caller that named none.
static uint32_t format_of(const EVP_PKEY *key, km_span material, bool is_private) {
    static const uint32_t plain[] = {KM_KMIP_KEY_FORMAT_TYPE_PKCS_1, KM_KMIP_KEY_FORMAT_TYPE_EC_PRIVATE_KEY};
    for (size_t i = 0; i < KM_COUNT(plain); i++) {
        KM_AUTO(km_buffer) written = {0};
        if (km_key_format_write(key, is_private, plain[i], &written).code == KM_OK &&
            km_span_equal(km_buffer_span(&written), material))
            return plain[i];
    }
    return km_key_format_generic(is_private);
}

static KM_RESULT plan_half(km_material_plan *plan, km_span material, bool is_private, km_arena *arena,
                           km_object_fault *fault) {
    uint32_t format = (uint32_t)km_material_plan_number(plan, KM_TAG_KEY_FORMAT_TYPE);
    bool is_raw = format == KM_KMIP_KEY_FORMAT_TYPE_RAW || format == KM_KMIP_KEY_FORMAT_TYPE_OPAQUE;
    if (km_key_format_is_transparent(format, is_private))
        return KM_SUCCESS;
    // Some clients call a public key's SubjectPublicKeyInfo PKCS#8, so the formats of either half will do.
    if (format && !is_raw && !km_key_format_is_der(format, true) && !km_key_format_is_der(format, false))
        return km_material_refuse_format((uint32_t)km_material_plan_number(plan, KM_TAG_OBJECT_TYPE), format, fault);

    KM_OPENSSL(EVP_PKEY) key = NULL;
    km_status parsed = km_key_format_read(material, is_private, &key);
    if (parsed.code != KM_OK && !is_raw)
        return parsed;
    // A public key stays exportable under a role that forbids export.
    if (parsed.code != KM_OK && !is_private && km_key_format_read(material, true, &key).code == KM_OK)
        return km_fail(KM_INVALID, "the material is a private key, but its ObjectType is PublicKey");
    if (parsed.code != KM_OK)
        return KM_SUCCESS;
    if (!format)
        km_material_plan_default(plan, KM_TAG_KEY_FORMAT_TYPE, format_of(key, material, is_private), arena);
    KM_TRY(describe_key(plan, key, arena));

    // An object of a type that has no mechanism, such as X25519, is only stored.
    const km_key_type *usable = km_key_type_of(key);
    if (usable && usable->mechanism_algorithm) {
        plan->type = usable;
        plan->public_only = !is_private;
    } else {
        keep_public_key(plan, key, arena);
    }
    return add_digest(plan, material, arena);
}

static KM_RESULT plan_certificate(km_material_plan *plan, km_span material, km_arena *arena, km_object_fault *fault) {
    km_material_plan_default(plan, KM_TAG_CERTIFICATE_TYPE, KM_KMIP_CERTIFICATE_TYPE_X509, arena);
    if (km_material_plan_number(plan, KM_TAG_CERTIFICATE_TYPE) != KM_KMIP_CERTIFICATE_TYPE_X509)
        return km_fail(KM_INVALID, "only X.509 certificates are supported; store any other as an opaque object");
    KM_TRY(km_material_plan_bare_format(plan, KM_KMIP_KEY_FORMAT_TYPE_RAW, arena, fault));

    const uint8_t *at = material.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)material.len);
    const EVP_PKEY *key = certificate ? X509_get0_pubkey(certificate) : NULL;
    ERR_clear_error();
    if (!certificate || at != material.data + material.len)
        return km_fail(KM_INVALID,
                       "the material is not one X.509 certificate in DER; 'openssl x509 -outform DER' converts PEM");

    // OpenSSL may not know the key's algorithm.
    if (key) {
        KM_TRY(describe_key(plan, key, arena));
        keep_public_key(plan, key, arena);
    }
    km_material_plan_default(plan, KM_TAG_CERTIFICATE_LENGTH, (int64_t)material.len, arena);
    KM_TRY(km_certificate_add_attributes(certificate, arena, &plan->attributes));
    KM_TRY(km_key_type_find(km_span_of(KM_CERTIFICATE_KEY_TYPE), &plan->type));
    plan->certificate = material;
    return add_digest(plan, material, arena);
}

km_status km_material_plan_storage(km_material_plan *plan, km_span material, km_arena *arena, km_object_fault *fault) {
    KM_TRY(km_key_type_find(km_span_of(KM_BYTES_KEY_TYPE), &plan->type));
    KM_TRY(km_key_type_check_object_size(plan->type, material.len));

    switch (km_material_plan_number(plan, KM_TAG_OBJECT_TYPE)) {
    case KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY:
        return plan_symmetric_key(plan, material, arena, fault);
    case KM_KMIP_OBJECT_TYPE_PRIVATE_KEY:
        return plan_half(plan, material, true, arena, fault);
    case KM_KMIP_OBJECT_TYPE_PUBLIC_KEY:
        return plan_half(plan, material, false, arena, fault);
    case KM_KMIP_OBJECT_TYPE_CERTIFICATE:
        return plan_certificate(plan, material, arena, fault);
    case KM_KMIP_OBJECT_TYPE_SECRET_DATA:
        km_material_plan_default(plan, KM_TAG_SECRET_DATA_TYPE, KM_KMIP_SECRET_DATA_TYPE_PASSWORD, arena);
        return km_material_plan_bare_format(plan, KM_KMIP_KEY_FORMAT_TYPE_RAW, arena, fault);
    case KM_KMIP_OBJECT_TYPE_OPAQUE_OBJECT:
        if (!km_attributes_find(plan->attributes, KM_TAG_OPAQUE_DATA_TYPE))
            km_material_plan_default(plan, KM_TAG_OPAQUE_DATA_TYPE, UNNAMED_OPAQUE_DATA_TYPE, arena);
        return km_material_plan_bare_format(plan, KM_KMIP_KEY_FORMAT_TYPE_OPAQUE, arena, fault);
    default:
        return km_fail(KM_INVALID, "that ObjectType is not supported; use SymmetricKey, PrivateKey, PublicKey, "
                                   "SecretData, OpaqueObject or Certificate");
    }
}
