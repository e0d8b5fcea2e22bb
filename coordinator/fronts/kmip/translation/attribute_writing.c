// The half of attribute_codec.h that writes responses.
#include "common/objects/attribute_rules.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"
#include "coordinator/fronts/kmip/translation/version_values.h"

// ---- What a version can express

static bool has_value(unsigned version, uint32_t tag, const Pb__AttributeValue *value) {
    km_ttlv_type type = km_attribute_value_type(value);
    if (type == KM_TTLV_ENUMERATION)
        return km_kmip_version_has_value(version, tag, value->enumeration);
    return type != KM_TTLV_TIME_MICROSECONDS || version >= KM_KMIP_2_0;
}

static bool has_name(unsigned version, const Pb__Attribute *attribute, const km_attribute_rule *rule) {
    if (!attribute->vendor[0])
        return rule && km_attribute_rule_in_version(rule, version);
    return version >= KM_KMIP_2_0 || strcmp(attribute->vendor, "x") == 0 || strcmp(attribute->vendor, "y") == 0;
}

Pb__Attribute *km_kmip_attribute_in_version(km_kmip_exchange *exchange, const Pb__Attribute *attribute) {
    km_arena *arena = exchange->arena;
    unsigned version = exchange->version;
    const km_attribute_rule *rule = km_attribute_rule_of(attribute);
    uint32_t tag = rule ? rule->tag : 0;
    if (!has_name(version, attribute, rule) || (attribute->value && !has_value(version, tag, attribute->value)))
        return NULL;
    // Its data is optional only from 1.3 on.
    if (tag == KM_TAG_APPLICATION_SPECIFIC_INFORMATION && version < KM_KMIP_1_3 &&
        !km_attribute_field(attribute, KM_TAG_APPLICATION_DATA))
        return NULL;

    Pb__Attribute *shown = KM_ARENA_NEW(arena, Pb__Attribute, 1);
    *shown = *attribute;
    if (tag == KM_TAG_CRYPTOGRAPHIC_USAGE_MASK) {
        uint32_t mask = km_kmip_version_usage_mask(version, (uint32_t)km_attribute_value_number(attribute->value));
        shown->value = km_attribute_value_of_number(arena, KM_TTLV_INTEGER, mask);
    } else if (tag == KM_TAG_KEY_FORMAT_TYPE) {
        uint32_t format = km_kmip_version_key_format(version, (uint32_t)km_attribute_value_number(attribute->value));
        shown->value = km_attribute_value_of_number(arena, KM_TTLV_ENUMERATION, format);
    }

    shown->fields = KM_ARENA_NEW(arena, Pb__AttributeField *, attribute->n_fields);
    shown->n_fields = 0;
    for (size_t i = 0; i < attribute->n_fields; i++) {
        Pb__AttributeField *field = attribute->fields[i];
        uint32_t field_tag = km_kmip_tag_of(km_span_of(field->name));
        const km_attribute_field_rule *field_rule = rule ? km_attribute_rule_field(rule, field_tag) : NULL;
        if (field_rule && version < field_rule->first_version)
            continue;
        if (!has_value(version, field_tag, field->value))
            return NULL;
        shown->fields[shown->n_fields++] = field;
    }
    return shown;
}

km_attributes km_kmip_attributes_of_object(km_kmip_exchange *exchange, const Pb__Key *key) {
    km_arena *arena = exchange->arena;
    km_attributes list = {0};
    Pb__AttributeValue *identifier = km_attribute_value_of_bytes(arena, KM_TTLV_TEXT, km_span_of(key->name));
    km_attributes_append(arena, &list, km_attribute_new(arena, KM_TAG_UNIQUE_IDENTIFIER, identifier));
    km_attributes_set_number(arena, &list, KM_TAG_STATE, KM_TTLV_ENUMERATION, key->object_state);

    for (size_t i = 0; i < key->n_attributes; i++) {
        Pb__Attribute *shown = km_kmip_attribute_in_version(exchange, key->attributes[i]);
        if (shown)
            km_attributes_append(arena, &list, shown);
    }
    return list;
}

// ---- Items

static void write_value_or_fields(km_arena *arena, km_ttlv *parent, uint32_t tag, const Pb__Attribute *attribute) {
    if (attribute->value) {
        km_attribute_value_write(arena, parent, tag, attribute->value);
        return;
    }
    km_ttlv *structure = km_ttlv_add_structure(arena, parent, tag);
    for (size_t i = 0; i < attribute->n_fields; i++)
        km_attribute_value_write(arena, structure, km_kmip_tag_of(km_span_of(attribute->fields[i]->name)),
                                 attribute->fields[i]->value);
}

static void write_spaced_name(km_arena *arena, const Pb__Attribute *attribute, km_ttlv *parent) {
    const km_attribute_rule *rule = km_attribute_rule_of(attribute);
    km_ttlv_add_text(arena, parent, KM_TAG_ATTRIBUTE_NAME,
                     rule ? rule->spaced_name : km_arena_printf(arena, "%s-%s", attribute->vendor, attribute->name));
}

static km_ttlv *write_vendor_and_name(km_arena *arena, const Pb__Attribute *attribute, km_ttlv *parent, uint32_t tag) {
    km_ttlv *item = km_ttlv_add_structure(arena, parent, tag);
    km_ttlv_add_text(arena, item, KM_TAG_VENDOR_IDENTIFICATION, attribute->vendor);
    km_ttlv_add_text(arena, item, KM_TAG_ATTRIBUTE_NAME, attribute->name);
    return item;
}

void km_kmip_attribute_write(km_kmip_exchange *exchange, const Pb__Attribute *attribute, km_ttlv *parent) {
    km_arena *arena = exchange->arena;
    if (exchange->version < KM_KMIP_2_0) {
        km_ttlv *item = km_ttlv_add_structure(arena, parent, KM_TAG_ATTRIBUTE);
        write_spaced_name(arena, attribute, item);
        if (attribute->index > 0)
            km_ttlv_add_integer(arena, item, KM_TAG_ATTRIBUTE_INDEX, (int32_t)attribute->index);
        write_value_or_fields(arena, item, KM_TAG_ATTRIBUTE_VALUE, attribute);
    } else if (attribute->vendor[0]) {
        km_ttlv *item = write_vendor_and_name(arena, attribute, parent, KM_TAG_ATTRIBUTE);
        write_value_or_fields(arena, item, KM_TAG_ATTRIBUTE_VALUE, attribute);
    } else {
        write_value_or_fields(arena, parent, km_kmip_tag_of(km_span_of(attribute->name)), attribute);
    }
}

void km_kmip_reference_write(km_kmip_exchange *exchange, const Pb__Attribute *attribute, km_ttlv *parent) {
    if (exchange->version < KM_KMIP_2_0)
        write_spaced_name(exchange->arena, attribute, parent);
    else if (attribute->vendor[0])
        write_vendor_and_name(exchange->arena, attribute, parent, KM_TAG_ATTRIBUTE_REFERENCE);
    else
        km_ttlv_add_enumeration(exchange->arena, parent, KM_TAG_ATTRIBUTE_REFERENCE,
                                km_kmip_tag_of(km_span_of(attribute->name)));
}
