#include "common/objects/attribute_check.h"

// KMIP leaves the values of an enumeration from this one on to vendors.
#define FIRST_EXTENSION_VALUE UINT32_C(0x80000000)

const char *km_attribute_label(const Pb__Attribute *attribute, km_arena *arena) {
    return attribute->vendor[0] ? km_arena_printf(arena, "%s-%s", attribute->vendor, attribute->name) : attribute->name;
}

km_status km_attribute_check_name(const Pb__Attribute *attribute, const km_attribute_rule **out) {
    if (!attribute || !attribute->name[0])
        return km_fail(KM_INVALID, "an attribute needs a name");
    if (KM_MAX(strlen(attribute->vendor), strlen(attribute->name)) > KM_MAX_ATTRIBUTE_NAME_BYTES)
        return km_fail(KM_INVALID, "an attribute's vendor and name have at most %d bytes each",
                       KM_MAX_ATTRIBUTE_NAME_BYTES);
    *out = km_attribute_rule_of(attribute);
    if (!*out && !attribute->vendor[0])
        return km_fail(KM_INVALID, "KMIP defines no attribute named '%s'; one of your own needs a vendor, such as 'x'",
                       attribute->name);
    return KM_SUCCESS;
}

static KM_RESULT check_value(const Pb__AttributeValue *value, const char *label) {
    if (!value || value->kind_case == PB__ATTRIBUTE_VALUE__KIND__NOT_SET)
        return km_fail(KM_INVALID, "'%s' needs a value", label);
    size_t len = km_attribute_value_bytes(value).len;
    if (len > KM_MAX_ATTRIBUTE_VALUE_BYTES)
        return km_fail(KM_INVALID, "'%s' has %zu bytes, and an attribute's value has at most %d", label, len,
                       KM_MAX_ATTRIBUTE_VALUE_BYTES);
    if (km_attribute_value_type(value) == KM_TTLV_BIG_INTEGER && (len == 0 || len % 8 != 0))
        return km_fail(KM_INVALID, "'%s' is a big integer, so it needs 8 bytes or a multiple of that", label);
    return KM_SUCCESS;
}

static bool is_known_value(uint32_t tag, uint32_t value) {
    // The table of names has no values of these.
    if (tag == KM_TAG_OPAQUE_DATA_TYPE || tag == KM_TAG_FIPS186_VARIATION || tag == KM_TAG_NIST_KEY_TYPE)
        return true;
    return value >= FIRST_EXTENSION_VALUE || km_kmip_value_name(tag, value);
}

static KM_RESULT check_standard_value(const Pb__AttributeValue *value, uint32_t tag, km_ttlv_type type) {
    const char *name = km_kmip_tag_name(tag);
    KM_TRY(check_value(value, name));
    if (km_attribute_value_type(value) != type)
        return km_fail(KM_INVALID, "'%s' has the type %s, not %s", name, km_ttlv_type_name(type),
                       km_ttlv_type_name(km_attribute_value_type(value)));
    if (type == KM_TTLV_ENUMERATION && !is_known_value(tag, value->enumeration))
        return km_fail(KM_INVALID, "KMIP defines no value %u for '%s'", value->enumeration, name);
    return KM_SUCCESS;
}

static KM_RESULT copy_vendor_fields(const Pb__Attribute *given, km_arena *arena, Pb__Attribute *copy) {
    for (size_t i = 0; i < given->n_fields; i++) {
        const Pb__AttributeField *field = given->fields[i];
        uint32_t tag = km_kmip_tag_of(km_span_of(field->name));
        if (!tag)
            return km_fail(KM_INVALID, "'%.64s' is neither the name of a KMIP tag nor one in hex, such as 0x540001",
                           field->name);
        KM_TRY(check_value(field->value, field->name));
        km_attribute_add_field(arena, copy, tag, field->value);
    }
    return KM_SUCCESS;
}

static KM_RESULT copy_standard_fields(const Pb__Attribute *given, const km_attribute_rule *rule, bool is_filter,
                                      km_arena *arena, Pb__Attribute *copy) {
    uint32_t tags[KM_MAX_ATTRIBUTE_FIELDS];
    for (size_t i = 0; i < given->n_fields; i++) {
        tags[i] = km_kmip_tag_of(km_span_of(given->fields[i]->name));
        if (!km_attribute_rule_field(rule, tags[i]))
            return km_fail(KM_INVALID, "'%s' has no field '%.64s'", given->name, given->fields[i]->name);
    }

    for (const km_attribute_field_rule *field = rule->fields; field->tag; field++) {
        size_t count = 0;
        for (size_t i = 0; i < given->n_fields; i++) {
            if (tags[i] != field->tag)
                continue;
            KM_TRY(check_standard_value(given->fields[i]->value, field->tag, field->type));
            km_attribute_add_field(arena, copy, field->tag, given->fields[i]->value);
            count++;
        }
        if (count == 0 && field->required && !is_filter)
            return km_fail(KM_INVALID, "'%s' needs the field '%s'", given->name, km_kmip_tag_name(field->tag));
        if (count > 1 && !field->multiple)
            return km_fail(KM_INVALID, "'%s' has the field '%s' twice", given->name, km_kmip_tag_name(field->tag));
    }
    return KM_SUCCESS;
}

static KM_RESULT check(const Pb__Attribute *given, bool is_filter, km_arena *arena, Pb__Attribute **out) {
    const km_attribute_rule *rule = NULL;
    KM_TRY(km_attribute_check_name(given, &rule));
    const char *label = km_attribute_label(given, arena);
    if (given->value && given->n_fields > 0)
        return km_fail(KM_INVALID, "'%s' has both a value and fields; only a structure has fields", label);
    if (given->value && rule && rule->type == KM_TTLV_STRUCTURE)
        return km_fail(KM_INVALID, "'%s' is a structure, so it needs fields instead of a value", label);
    if (given->n_fields > KM_MAX_ATTRIBUTE_FIELDS)
        return km_fail(KM_INVALID, "'%s' has more than %d fields", label, KM_MAX_ATTRIBUTE_FIELDS);

    Pb__Attribute *copy = km_pb_new(arena, &pb__attribute__descriptor);
    copy->vendor = given->vendor;
    copy->name = given->name;
    copy->value = given->value;
    if (rule && rule->type == KM_TTLV_STRUCTURE)
        KM_TRY(copy_standard_fields(given, rule, is_filter, arena, copy));
    else if (rule)
        KM_TRY(check_standard_value(given->value, rule->tag, rule->type));
    else if (given->value)
        KM_TRY(check_value(given->value, label));
    else
        KM_TRY(copy_vendor_fields(given, arena, copy));
    *out = copy;
    return KM_SUCCESS;
}

km_status km_attribute_check(const Pb__Attribute *given, km_arena *arena, Pb__Attribute **out) {
    return check(given, false, arena, out);
}

km_status km_attribute_check_filter(const Pb__Attribute *given, km_arena *arena, Pb__Attribute **out) {
    return check(given, true, arena, out);
}

km_status km_attributes_check_size(km_attributes list) {
    size_t count = 0, bytes = 0;
    for (size_t i = 0; i < list.count; i++) {
        const km_attribute_rule *rule = km_attribute_rule_of(list.items[i]);
        if (rule && (rule->setting == KM_SET_BY_SERVER || rule->setting == KM_SET_BY_REVOCATION))
            continue;
        count++;
        bytes += protobuf_c_message_get_packed_size(&list.items[i]->base);
    }
    if (count > KM_MAX_ATTRIBUTES || bytes > KM_MAX_ATTRIBUTES_BYTES)
        return km_fail(KM_INVALID,
                       "a key has at most %d attributes of %d bytes in all, and this one would have %zu of %zu bytes",
                       KM_MAX_ATTRIBUTES, KM_MAX_ATTRIBUTES_BYTES, count, bytes);
    return KM_SUCCESS;
}
