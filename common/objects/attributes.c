#include "common/objects/attributes.h"

int64_t km_attribute_value_number(const Pb__AttributeValue *value) {
    switch (value ? km_attribute_value_type(value) : KM_TTLV_STRUCTURE) {
    case KM_TTLV_INTEGER:
        return value->integer;
    case KM_TTLV_LONG_INTEGER:
        return value->long_integer;
    case KM_TTLV_ENUMERATION:
        return value->enumeration;
    case KM_TTLV_BOOLEAN:
        return value->boolean != 0;
    case KM_TTLV_TIME:
        return value->time;
    case KM_TTLV_INTERVAL:
        return value->interval_seconds;
    case KM_TTLV_TIME_MICROSECONDS:
        return value->time_microseconds;
    default:
        return 0;
    }
}

km_span km_attribute_value_bytes(const Pb__AttributeValue *value) {
    switch (value ? km_attribute_value_type(value) : KM_TTLV_STRUCTURE) {
    case KM_TTLV_BIG_INTEGER:
        return km_pb_span(value->big_integer);
    case KM_TTLV_TEXT:
        return km_span_of(value->text);
    case KM_TTLV_BYTES:
        return km_pb_span(value->data);
    default:
        return (km_span){0};
    }
}

static Pb__AttributeValue *new_value(km_arena *arena, km_ttlv_type type) {
    Pb__AttributeValue *value = km_pb_new(arena, &pb__attribute_value__descriptor);
    value->kind_case = (Pb__AttributeValue__KindCase)type;
    return value;
}

// The members of a value share their place, so one member stands for all of its size.
Pb__AttributeValue *km_attribute_value_of_number(km_arena *arena, km_ttlv_type type, int64_t number) {
    Pb__AttributeValue *value = new_value(arena, type);
    if (type == KM_TTLV_LONG_INTEGER || type == KM_TTLV_TIME || type == KM_TTLV_TIME_MICROSECONDS)
        value->long_integer = number;
    else
        value->integer = (int32_t)number;
    return value;
}

Pb__AttributeValue *km_attribute_value_of_bytes(km_arena *arena, km_ttlv_type type, km_span bytes) {
    Pb__AttributeValue *value = new_value(arena, type);
    if (type == KM_TTLV_TEXT)
        value->text = km_arena_text(arena, bytes);
    else
        value->data = km_pb_bytes(km_arena_copy(arena, bytes));
    return value;
}

bool km_attribute_is(const Pb__Attribute *attribute, uint32_t tag) {
    return !attribute->vendor[0] && km_span_is(km_span_of(attribute->name), km_kmip_tag_name(tag));
}

Pb__Attribute *km_attribute_new(km_arena *arena, uint32_t tag, Pb__AttributeValue *value) {
    Pb__Attribute *attribute = km_pb_new(arena, &pb__attribute__descriptor);
    attribute->name = km_kmip_tag_text(tag, arena);
    attribute->value = value;
    return attribute;
}

void km_attribute_add_field(km_arena *arena, Pb__Attribute *attribute, uint32_t tag, Pb__AttributeValue *value) {
    Pb__AttributeField *field = km_pb_new(arena, &pb__attribute_field__descriptor);
    field->name = km_kmip_tag_text(tag, arena);
    field->value = value;

    Pb__AttributeField **fields = KM_ARENA_NEW(arena, Pb__AttributeField *, attribute->n_fields + 1);
    for (size_t i = 0; i < attribute->n_fields; i++)
        fields[i] = attribute->fields[i];
    fields[attribute->n_fields++] = field;
    attribute->fields = fields;
}

const Pb__AttributeValue *km_attribute_field(const Pb__Attribute *attribute, uint32_t tag) {
    for (size_t i = 0; attribute && i < attribute->n_fields; i++)
        if (km_span_is(km_span_of(attribute->fields[i]->name), km_kmip_tag_name(tag)))
            return attribute->fields[i]->value;
    return NULL;
}

Pb__Attribute *km_attributes_find(km_attributes list, uint32_t tag) {
    for (size_t i = 0; i < list.count; i++)
        if (km_attribute_is(list.items[i], tag))
            return list.items[i];
    return NULL;
}

int64_t km_attributes_number(km_attributes list, uint32_t tag) {
    const Pb__Attribute *attribute = km_attributes_find(list, tag);
    return attribute ? km_attribute_value_number(attribute->value) : 0;
}

void km_attributes_append(km_arena *arena, km_attributes *list, Pb__Attribute *attribute) {
    if (list->count >= list->capacity) {
        list->capacity = 2 * list->count + 16;
        Pb__Attribute **items = KM_ARENA_NEW(arena, Pb__Attribute *, list->capacity);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = attribute;
}

void km_attributes_set(km_arena *arena, km_attributes *list, Pb__Attribute *attribute) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i]->name, attribute->name) == 0 &&
            strcmp(list->items[i]->vendor, attribute->vendor) == 0) {
            list->items[i] = attribute;
            return;
        }
    km_attributes_append(arena, list, attribute);
}

void km_attributes_set_number(km_arena *arena, km_attributes *list, uint32_t tag, km_ttlv_type type, int64_t number) {
    km_attributes_set(arena, list, km_attribute_new(arena, tag, km_attribute_value_of_number(arena, type, number)));
}
