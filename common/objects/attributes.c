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

void km_attribute_value_write(km_arena *arena, km_ttlv *parent, uint32_t tag, const Pb__AttributeValue *value) {
    km_ttlv_type type = value ? km_attribute_value_type(value) : KM_TTLV_BYTES;
    if (km_ttlv_type_has_bytes(type))
        km_ttlv_add_span(arena, parent, tag, type, km_attribute_value_bytes(value));
    else
        km_ttlv_add_number(arena, parent, tag, type, km_attribute_value_number(value));
}

bool km_attribute_is(const Pb__Attribute *attribute, uint32_t tag) {
    return !attribute->vendor[0] && km_span_is(km_span_of(attribute->name), km_kmip_tag_name(tag));
}

bool km_attribute_same_name(const Pb__Attribute *a, const Pb__Attribute *b) {
    return strcmp(a->name, b->name) == 0 && strcmp(a->vendor, b->vendor) == 0;
}

bool km_attribute_value_equal(const Pb__AttributeValue *a, const Pb__AttributeValue *b) {
    if (!a || !b)
        return a == b;
    return a->kind_case == b->kind_case && km_attribute_value_number(a) == km_attribute_value_number(b) &&
           km_span_equal(km_attribute_value_bytes(a), km_attribute_value_bytes(b));
}

bool km_attribute_equal(const Pb__Attribute *a, const Pb__Attribute *b) {
    if (!km_attribute_same_name(a, b) || !km_attribute_value_equal(a->value, b->value) || a->n_fields != b->n_fields)
        return false;
    for (size_t i = 0; i < a->n_fields; i++)
        if (strcmp(a->fields[i]->name, b->fields[i]->name) != 0 ||
            !km_attribute_value_equal(a->fields[i]->value, b->fields[i]->value))
            return false;
    return true;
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

void km_attribute_add_number(km_arena *arena, Pb__Attribute *attribute, uint32_t tag, km_ttlv_type type,
                             int64_t number) {
    km_attribute_add_field(arena, attribute, tag, km_attribute_value_of_number(arena, type, number));
}

void km_attribute_add_bytes(km_arena *arena, Pb__Attribute *attribute, uint32_t tag, km_ttlv_type type, km_span bytes) {
    km_attribute_add_field(arena, attribute, tag, km_attribute_value_of_bytes(arena, type, bytes));
}

const Pb__AttributeValue *km_attribute_field(const Pb__Attribute *attribute, uint32_t tag) {
    for (size_t i = 0; attribute && i < attribute->n_fields; i++)
        if (km_span_is(km_span_of(attribute->fields[i]->name), km_kmip_tag_name(tag)))
            return attribute->fields[i]->value;
    return NULL;
}

Pb__Attribute *km_attribute_new_link(km_arena *arena, uint32_t link_type, const char *object) {
    Pb__Attribute *link = km_attribute_new(arena, KM_TAG_LINK, NULL);
    km_attribute_add_number(arena, link, KM_TAG_LINK_TYPE, KM_TTLV_ENUMERATION, link_type);
    km_attribute_add_bytes(arena, link, KM_TAG_LINKED_OBJECT_IDENTIFIER, KM_TTLV_TEXT, km_span_of(object));
    return link;
}

bool km_attribute_is_link(const Pb__Attribute *attribute, uint32_t link_type) {
    return km_attribute_is(attribute, KM_TAG_LINK) &&
           km_attribute_value_number(km_attribute_field(attribute, KM_TAG_LINK_TYPE)) == link_type;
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

bool km_attributes_include(km_attributes list, const Pb__Attribute *attribute) {
    for (size_t i = 0; i < list.count; i++)
        if (km_attribute_equal(list.items[i], attribute))
            return true;
    return false;
}

km_attributes km_attributes_copy(km_arena *arena, km_attributes list) {
    km_attributes copy = {.count = list.count, .capacity = 2 * list.count + 16};
    copy.items = KM_ARENA_NEW(arena, Pb__Attribute *, copy.capacity);
    for (size_t i = 0; i < list.count; i++)
        copy.items[i] = list.items[i];
    return copy;
}

void km_attributes_append(km_arena *arena, km_attributes *list, Pb__Attribute *attribute) {
    if (list->count >= list->capacity)
        *list = km_attributes_copy(arena, *list);
    list->items[list->count++] = attribute;
}

void km_attributes_remove_at(km_attributes *list, size_t place) {
    list->count--;
    for (size_t i = place; i < list->count; i++)
        list->items[i] = list->items[i + 1];
}

void km_attributes_set(km_arena *arena, km_attributes *list, Pb__Attribute *attribute) {
    for (size_t i = 0; i < list->count; i++)
        if (km_attribute_same_name(list->items[i], attribute)) {
            list->items[i] = attribute;
            return;
        }
    km_attributes_append(arena, list, attribute);
}

void km_attributes_set_number(km_arena *arena, km_attributes *list, uint32_t tag, km_ttlv_type type, int64_t number) {
    km_attributes_set(arena, list, km_attribute_new(arena, tag, km_attribute_value_of_number(arena, type, number)));
}

Pb__AttributeEdit *km_attribute_edit_new(km_arena *arena, Pb__AttributeAction action, Pb__Attribute *attribute) {
    Pb__AttributeEdit *edit = km_pb_new(arena, &pb__attribute_edit__descriptor);
    edit->action = action;
    edit->attribute = attribute;
    return edit;
}

void km_attribute_edit_choose_index(Pb__AttributeEdit *edit, uint32_t index) {
    edit->instance_case = PB__ATTRIBUTE_EDIT__INSTANCE_INDEX;
    edit->index = index;
}

void km_attribute_edit_choose_current(Pb__AttributeEdit *edit, Pb__Attribute *current) {
    edit->instance_case = PB__ATTRIBUTE_EDIT__INSTANCE_CURRENT;
    edit->current = current;
}
