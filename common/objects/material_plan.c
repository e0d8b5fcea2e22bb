#include "common/objects/material_plan.h"

#include "common/objects/attribute_rules.h"
#include "common/objects/key_format.h"

void km_material_plan_default(km_material_plan *plan, uint32_t tag, int64_t number, km_arena *arena) {
    if (km_material_plan_number(plan, tag) == 0 && number != 0)
        km_attributes_set_number(arena, &plan->attributes, tag, km_attribute_rule_of_tag(tag)->type, number);
}

void km_material_plan_add_digest(km_material_plan *plan, km_span sha256, km_arena *arena) {
    int64_t format = km_material_plan_number(plan, KM_TAG_KEY_FORMAT_TYPE);
    Pb__Attribute *digest = km_attribute_new(arena, KM_TAG_DIGEST, NULL);
    km_attribute_add_number(arena, digest, KM_TAG_HASHING_ALGORITHM, KM_TTLV_ENUMERATION,
                            KM_KMIP_HASHING_ALGORITHM_SHA_256);
    km_attribute_add_bytes(arena, digest, KM_TAG_DIGEST_VALUE, KM_TTLV_BYTES, sha256);
    km_attribute_add_number(arena, digest, KM_TAG_KEY_FORMAT_TYPE, KM_TTLV_ENUMERATION, format);
    km_attributes_set(arena, &plan->attributes, digest);
}

bool km_material_is_bare(uint32_t object_type, uint32_t format) {
    bool is_raw = format == KM_KMIP_KEY_FORMAT_TYPE_RAW || format == KM_KMIP_KEY_FORMAT_TYPE_OPAQUE;
    switch (object_type) {
    case KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY:
        return is_raw || format == KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_SYMMETRIC_KEY;
    case KM_KMIP_OBJECT_TYPE_CERTIFICATE:
        return is_raw || format == KM_KMIP_KEY_FORMAT_TYPE_X509;
    case KM_KMIP_OBJECT_TYPE_SECRET_DATA:
    case KM_KMIP_OBJECT_TYPE_OPAQUE_OBJECT:
        return is_raw;
    default:
        return false;
    }
}

km_status km_material_refuse_format(uint32_t object_type, uint32_t format, km_object_fault *fault) {
    *fault = KM_OBJECT_FAULT_FORMAT;
    return km_fail(KM_INVALID, "this %s cannot have the format %s",
                   km_kmip_value_name(KM_TAG_OBJECT_TYPE, object_type) ?: "object", km_key_format_name(format));
}

km_status km_material_plan_bare_format(km_material_plan *plan, uint32_t usual, km_arena *arena,
                                       km_object_fault *fault) {
    km_material_plan_default(plan, KM_TAG_KEY_FORMAT_TYPE, usual, arena);
    uint32_t object_type = (uint32_t)km_material_plan_number(plan, KM_TAG_OBJECT_TYPE);
    uint32_t format = (uint32_t)km_material_plan_number(plan, KM_TAG_KEY_FORMAT_TYPE);
    return km_material_is_bare(object_type, format) ? KM_SUCCESS
                                                    : km_material_refuse_format(object_type, format, fault);
}
