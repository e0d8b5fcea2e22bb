// The plan of an object whose material a worker generates.
#include "common/objects/algorithms.h"
#include "common/objects/key_format.h"
#include "common/objects/material_plan.h"

enum { MIN_SECRET_BITS = 128 };

static KM_RESULT find_algorithm(const km_material_plan *plan, bool for_pair, const km_object_algorithm **out) {
    uint32_t id = (uint32_t)km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_ALGORITHM);
    if (id == 0)
        return km_fail(KM_INVALID, "a key that is to be generated needs the attribute 'CryptographicAlgorithm'");
    KM_TRY(km_object_algorithm_check(id));

    const km_object_algorithm *algorithm = km_object_algorithm_by_id(id);
    if (!algorithm || !algorithm->default_bits || (algorithm->pair_algorithm != NULL) != for_pair)
        return km_fail(KM_INVALID, "Keymill generates no %s for %s; use %s", for_pair ? "key pair" : "symmetric key",
                       km_object_algorithm_name(id), for_pair ? "RSA, EC or Ed25519" : "AES, or HMAC with SHA");
    *out = algorithm;
    return KM_SUCCESS;
}

static KM_RESULT plan_symmetric_key(km_material_plan *plan, km_arena *arena, km_object_fault *fault) {
    const km_object_algorithm *algorithm = NULL;
    KM_TRY(find_algorithm(plan, false, &algorithm));
    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH, algorithm->default_bits, arena);
    int64_t bits = km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH);

    plan->size_bytes = (uint32_t)(bits / 8);
    plan->type = km_object_key_type(algorithm, bits);
    if (!plan->type)
        return km_fail(KM_INVALID,
                       "a new %s key cannot have %lld bits: AES takes 128, 192 or 256, and HMAC any multiple of 8 from "
                       "128 to 4096",
                       km_object_algorithm_name(algorithm->id), (long long)bits);
    return km_material_plan_bare_format(plan, KM_KMIP_KEY_FORMAT_TYPE_RAW, arena, fault);
}

static KM_RESULT plan_secret(km_material_plan *plan, km_arena *arena, km_object_fault *fault) {
    int64_t bits = km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH);
    if (bits < MIN_SECRET_BITS || bits % 8 != 0 || bits / 8 > KM_MAX_OBJECT_BYTES)
        return km_fail(KM_INVALID,
                       "a secret that is to be generated needs a CryptographicLength: a multiple of 8 from %d to %d",
                       MIN_SECRET_BITS, 8 * KM_MAX_OBJECT_BYTES);
    plan->size_bytes = (uint32_t)(bits / 8);
    km_material_plan_default(plan, KM_TAG_SECRET_DATA_TYPE, KM_KMIP_SECRET_DATA_TYPE_SEED, arena);
    KM_TRY(km_key_type_find(km_span_of(KM_BYTES_KEY_TYPE), &plan->type));
    return km_material_plan_bare_format(plan, KM_KMIP_KEY_FORMAT_TYPE_RAW, arena, fault);
}

static KM_RESULT choose_pair_type(km_material_plan *plan, km_arena *arena) {
    const km_object_algorithm *algorithm = NULL;
    KM_TRY(find_algorithm(plan, true, &algorithm));
    const Pb__Attribute *domain = km_attributes_find(plan->attributes, KM_TAG_CRYPTOGRAPHIC_DOMAIN_PARAMETERS);
    uint32_t curve = (uint32_t)km_attribute_value_number(km_attribute_field(domain, KM_TAG_RECOMMENDED_CURVE));
    unsigned curve_bits = km_object_curve_bits(algorithm, curve);
    if (curve && !curve_bits)
        return km_fail(KM_INVALID, "Keymill generates no %s key on that curve; it has P-256, P-384, P-521 and Ed25519",
                       km_object_algorithm_name(algorithm->id));

    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH, curve_bits, arena);
    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH,
                             km_attribute_value_number(km_attribute_field(domain, KM_TAG_QLENGTH)), arena);
    km_material_plan_default(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH, algorithm->default_bits, arena);
    int64_t bits = km_material_plan_number(plan, KM_TAG_CRYPTOGRAPHIC_LENGTH);
    plan->type = km_object_key_type(algorithm, bits);
    if (curve && plan->type != km_object_key_type(algorithm, curve_bits))
        return km_fail(KM_INVALID, "the curve has %u bits, but the CryptographicLength is %lld", curve_bits,
                       (long long)bits);
    if (!plan->type)
        return km_fail(KM_INVALID,
                       "a new %s key cannot have %lld bits: RSA takes 2048, 3072 or 4096, EC 256, 384 or 521, and "
                       "Ed25519 256",
                       km_object_algorithm_name(algorithm->id), (long long)bits);
    return KM_SUCCESS;
}

static KM_RESULT plan_half(km_material_plan *plan, bool is_private, km_arena *arena, km_object_fault *fault) {
    KM_TRY(choose_pair_type(plan, arena));
    plan->public_only = !is_private;

    // KMIP's default for RSA is PKCS#1. Its defaults for the others are transparent formats, which few clients read.
    uint32_t usual = KM_KMIP_KEY_FORMAT_TYPE_PKCS_1;
    if (!km_key_format_fits(usual, is_private, plan->type->algorithm))
        usual = km_key_format_generic(is_private);
    km_material_plan_default(plan, KM_TAG_KEY_FORMAT_TYPE, usual, arena);

    uint32_t format = (uint32_t)km_material_plan_number(plan, KM_TAG_KEY_FORMAT_TYPE);
    if (!km_key_format_fits(format, is_private, plan->type->algorithm))
        return km_material_refuse_format((uint32_t)km_material_plan_number(plan, KM_TAG_OBJECT_TYPE), format, fault);
    return KM_SUCCESS;
}

// What is said of one half holds for the other too.
static void share_attribute(km_material_plan *to, const km_material_plan *from, uint32_t tag, km_arena *arena) {
    Pb__Attribute *attribute = km_attributes_find(from->attributes, tag);
    if (attribute && !km_attributes_find(to->attributes, tag))
        km_attributes_append(arena, &to->attributes, attribute);
}

static KM_RESULT plan_pair(km_material_plan *plan, km_material_plan *public_plan, km_arena *arena,
                           km_object_fault *fault) {
    if (!public_plan || km_material_plan_number(public_plan, KM_TAG_OBJECT_TYPE) != KM_KMIP_OBJECT_TYPE_PUBLIC_KEY)
        return km_fail(KM_INVALID, "a private key is generated together with a public object of the type PublicKey");
    static const uint32_t shared[] = {KM_TAG_CRYPTOGRAPHIC_ALGORITHM, KM_TAG_CRYPTOGRAPHIC_LENGTH,
                                      KM_TAG_CRYPTOGRAPHIC_DOMAIN_PARAMETERS};
    for (size_t i = 0; i < KM_COUNT(shared); i++) {
        share_attribute(public_plan, plan, shared[i], arena);
        share_attribute(plan, public_plan, shared[i], arena);
    }

    KM_TRY(plan_half(plan, true, arena, fault));
    KM_TRY(plan_half(public_plan, false, arena, fault));
    if (plan->type != public_plan->type)
        return km_fail(KM_INVALID, "the private key would be of type %s, but its public key of type %s",
                       plan->type->name, public_plan->type->name);
    return KM_SUCCESS;
}

km_status km_material_plan_generation(km_material_plan *plan, km_material_plan *public_plan, km_arena *arena,
                                      km_object_fault *fault) {
    int64_t object_type = km_material_plan_number(plan, KM_TAG_OBJECT_TYPE);
    if (object_type == KM_KMIP_OBJECT_TYPE_PRIVATE_KEY)
        return plan_pair(plan, public_plan, arena, fault);
    if (public_plan)
        return km_fail(KM_INVALID, "only a private key is generated together with a public object");
    if (object_type == KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY)
        return plan_symmetric_key(plan, arena, fault);
    if (object_type == KM_KMIP_OBJECT_TYPE_SECRET_DATA)
        return plan_secret(plan, arena, fault);
    return km_fail(KM_INVALID, "only a symmetric key, a key pair or a secret can be generated; any other object needs "
                               "its material");
}
