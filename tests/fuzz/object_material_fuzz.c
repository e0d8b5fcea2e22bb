// The material of an object that a caller stores. Three bytes name its ObjectType, KeyFormatType and
// CryptographicAlgorithm. What is accepted must have attributes that are well formed, and a key of a pair that Keymill
// can use must be readable again, as a worker and ExportKey read it.
#include <stdlib.h>

#include "common/objects/attribute_check.h"
#include "common/objects/key_format.h"
#include "common/objects/material_plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint32_t tags[] = {KM_TAG_OBJECT_TYPE, KM_TAG_KEY_FORMAT_TYPE, KM_TAG_CRYPTOGRAPHIC_ALGORITHM};
    if (size < KM_COUNT(tags))
        return 0;
    KM_AUTO(km_arena) arena = {0};
    km_material_plan plan = {0};
    for (size_t i = 0; i < KM_COUNT(tags); i++)
        if (km_kmip_value_name(tags[i], data[i]))
            km_material_plan_default(&plan, tags[i], data[i], &arena);

    km_span material = km_span_from((km_span){data, size}, KM_COUNT(tags));
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    km_status status = km_material_plan_storage(&plan, material, &arena, &fault);
    if (status.code == KM_INVALID)
        return 0;
    if (status.code != KM_OK || !km_material_plan_number(&plan, KM_TAG_KEY_FORMAT_TYPE))
        abort();

    Pb__Attribute *checked = NULL;
    for (size_t i = 0; i < plan.attributes.count; i++)
        if (km_attribute_check(plan.attributes.items[i], &arena, &checked).code != KM_OK)
            abort();

    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (plan.type->is_asymmetric && km_key_format_read(material, !plan.public_only, &key).code != KM_OK)
        abort();
    return 0;
}
