// The half of attribute_codec.h that reads requests.
#include "common/objects/attribute_check.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"

static KM_RESULT refuse_attribute(km_kmip_exchange *exchange, km_span name) {
    return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_INVALID_FIELD, KM_KMIP_RESULT_REASON_UNSUPPORTED_ATTRIBUTE,
                          km_fail(KM_INVALID,
                                  "KMIP has no attribute '%.*s'; the name of a client's own starts with 'x-'",
                                  KM_SHOW(name)));
}

// ---- Names

static Pb__Attribute *new_standard(km_arena *arena, const km_attribute_rule *rule) {
    return rule ? km_attribute_new(arena, rule->tag, NULL) : NULL;
}

static Pb__Attribute *new_custom(km_arena *arena, km_span vendor, km_span name) {
    Pb__Attribute *attribute = km_pb_new(arena, &pb__attribute__descriptor);
    attribute->vendor = km_arena_text(arena, vendor);
    attribute->name = km_arena_text(arena, name);
    return attribute;
}

static Pb__Attribute *new_of_spaced_name(km_arena *arena, km_span name) {
    if (km_span_starts_with(name, "x-") || km_span_starts_with(name, "y-"))
        return new_custom(arena, (km_span){name.data, 1}, km_span_from(name, 2));
    return new_standard(arena, km_attribute_rule_of_spaced_name(name));
}

static KM_RESULT read_vendor_and_name(km_arena *arena, const km_ttlv *item, Pb__Attribute **out) {
    const km_ttlv *vendor = NULL, *name = NULL;
    KM_TRY(km_ttlv_required(item, KM_TAG_VENDOR_IDENTIFICATION, KM_TTLV_TEXT, &vendor));
    KM_TRY(km_ttlv_required(item, KM_TAG_ATTRIBUTE_NAME, KM_TTLV_TEXT, &name));
    if (vendor->bytes.len == 0)
        return km_fail(KM_INVALID, "VendorIdentification is empty");
    *out = new_custom(arena, vendor->bytes, name->bytes);
    return KM_SUCCESS;
}

km_status km_kmip_reference_read(km_kmip_exchange *exchange, const km_ttlv *item, Pb__Attribute **out) {
    if (item->tag == KM_TAG_ATTRIBUTE_NAME) {
        KM_TRY(km_ttlv_check_type(item, KM_TTLV_TEXT));
        *out = new_of_spaced_name(exchange->arena, item->bytes);
        return KM_SUCCESS;
    }
    if (item->type == KM_TTLV_ENUMERATION) {
        *out = new_standard(exchange->arena, km_attribute_rule_of_tag((uint32_t)item->number));
        return KM_SUCCESS;
    }
    KM_TRY(km_ttlv_check_type(item, KM_TTLV_STRUCTURE));
    KM_TRY(km_ttlv_check_tags(item, KM_TAGS(KM_TAG_VENDOR_IDENTIFICATION, KM_TAG_ATTRIBUTE_NAME)));
    return read_vendor_and_name(exchange->arena, item, out);
}

// ---- One attribute

static Pb__AttributeValue *value_of(km_arena *arena, const km_ttlv *item) {
    return km_ttlv_type_has_bytes(item->type) ? km_attribute_value_of_bytes(arena, item->type, item->bytes)
                                              : km_attribute_value_of_number(arena, item->type, item->number);
}

static KM_RESULT read_value(km_arena *arena, const km_ttlv *item, Pb__Attribute *attribute) {
    if (item->type != KM_TTLV_STRUCTURE) {
        attribute->value = value_of(arena, item);
        return KM_SUCCESS;
    }
    for (const km_ttlv *field = item->first; field; field = field->next) {
        if (field->type == KM_TTLV_STRUCTURE || attribute->n_fields == KM_MAX_ATTRIBUTE_FIELDS)
            return km_fail(KM_INVALID, "the attribute %.128s may have at most %d fields, and no structure among them",
                           km_attribute_label(attribute, arena), KM_MAX_ATTRIBUTE_FIELDS);
        km_attribute_add_field(arena, attribute, field->tag, value_of(arena, field));
    }
    return KM_SUCCESS;
}

static KM_RESULT read_spaced_name_and_index(km_kmip_exchange *exchange, const km_ttlv *item, Pb__Attribute **out) {
    const km_ttlv *name = NULL, *index = NULL;
    KM_TRY(km_ttlv_check_tags(item, KM_TAGS(KM_TAG_ATTRIBUTE_NAME, KM_TAG_ATTRIBUTE_INDEX, KM_TAG_ATTRIBUTE_VALUE)));
    KM_TRY(km_ttlv_required(item, KM_TAG_ATTRIBUTE_NAME, KM_TTLV_TEXT, &name));
    KM_TRY(km_ttlv_optional(item, KM_TAG_ATTRIBUTE_INDEX, KM_TTLV_INTEGER, &index));

    Pb__Attribute *attribute = new_of_spaced_name(exchange->arena, name->bytes);
    if (!attribute)
        return refuse_attribute(exchange, name->bytes);
    attribute->index = index ? (uint32_t)index->number : 0;
    *out = attribute;
    return KM_SUCCESS;
}

km_status km_kmip_attribute_read(km_kmip_exchange *exchange, const km_ttlv *item, Pb__Attribute **out) {
    km_arena *arena = exchange->arena;
    if (item->tag != KM_TAG_ATTRIBUTE) {
        *out = new_standard(arena, km_attribute_rule_of_tag(item->tag));
        return *out ? read_value(arena, item, *out)
                    : refuse_attribute(exchange, km_span_of(km_kmip_tag_text(item->tag, arena)));
    }

    KM_TRY(km_ttlv_check_type(item, KM_TTLV_STRUCTURE));
    if (km_ttlv_find(item, KM_TAG_VENDOR_IDENTIFICATION)) {
        KM_TRY(km_ttlv_check_tags(
            item, KM_TAGS(KM_TAG_VENDOR_IDENTIFICATION, KM_TAG_ATTRIBUTE_NAME, KM_TAG_ATTRIBUTE_VALUE)));
        KM_TRY(read_vendor_and_name(arena, item, out));
    } else {
        KM_TRY(read_spaced_name_and_index(exchange, item, out));
    }

    // A value may have any type. The second look-up refuses one that is missing or repeated.
    const km_ttlv *value = km_ttlv_find(item, KM_TAG_ATTRIBUTE_VALUE);
    KM_TRY(km_ttlv_required(item, KM_TAG_ATTRIBUTE_VALUE, value ? value->type : KM_TTLV_STRUCTURE, &value));
    return read_value(arena, value, *out);
}

// ---- Lists

// The bound keeps the merging of lists cheap. The handlers count again, after it.
static KM_RESULT append_read(km_kmip_exchange *exchange, const km_ttlv *item, km_attributes *list) {
    if (list->count >= KM_MAX_ATTRIBUTES)
        return km_fail(KM_INVALID, "a request may have at most %d attributes", KM_MAX_ATTRIBUTES);
    Pb__Attribute *attribute = NULL;
    KM_TRY(km_kmip_attribute_read(exchange, item, &attribute));
    km_attributes_append(exchange->arena, list, attribute);
    return KM_SUCCESS;
}

km_status km_kmip_attributes_read(km_kmip_exchange *exchange, const km_ttlv *parent, uint32_t tag_in_1,
                                  uint32_t tag_in_2, km_attributes *out) {
    const km_ttlv *template = NULL, *attributes = NULL;
    KM_TRY(km_ttlv_optional(parent, tag_in_1, KM_TTLV_STRUCTURE, &template));
    KM_TRY(km_ttlv_optional(parent, tag_in_2, KM_TTLV_STRUCTURE, &attributes));
    if (km_ttlv_find(template, KM_TAG_NAME))
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              km_fail(KM_UNSUPPORTED, "templates are not supported; send each attribute instead"));
    KM_TRY(km_ttlv_check_tags(template, KM_TAGS(KM_TAG_ATTRIBUTE)));

    for (const km_ttlv *item = template ? template->first : NULL; item; item = item->next)
        KM_TRY(append_read(exchange, item, out));
    for (const km_ttlv *item = attributes ? attributes->first : NULL; item; item = item->next)
        KM_TRY(append_read(exchange, item, out));
    return KM_SUCCESS;
}

km_status km_kmip_attributes_collect(km_kmip_exchange *exchange, const km_ttlv *parent, km_attributes *out) {
    for (const km_ttlv *item = parent->first; item; item = item->next)
        if (item->tag == KM_TAG_ATTRIBUTE)
            KM_TRY(append_read(exchange, item, out));
    return km_kmip_attributes_read(exchange, parent, KM_TAG_TEMPLATE_ATTRIBUTE, KM_TAG_ATTRIBUTES, out);
}

km_status km_kmip_attributes_join(km_kmip_exchange *exchange, Pb__Attribute *attribute, km_attributes *list) {
    const km_attribute_rule *rule = km_attribute_rule_of(attribute);
    const Pb__Attribute *earlier = rule && !rule->multiple ? km_attributes_find(*list, rule->tag) : NULL;
    if (!earlier)
        km_attributes_append(exchange->arena, list, attribute);
    else if (!km_attribute_equal(earlier, attribute))
        return km_fail(KM_INVALID, "the request gives two different values for %s", attribute->name);
    return KM_SUCCESS;
}

km_status km_kmip_attributes_take_field(km_kmip_exchange *exchange, const km_ttlv *field, km_attributes *list) {
    if (!field)
        return KM_SUCCESS;
    Pb__Attribute *attribute = NULL;
    KM_TRY(km_kmip_attribute_read(exchange, field, &attribute));
    return km_kmip_attributes_join(exchange, attribute, list);
}
