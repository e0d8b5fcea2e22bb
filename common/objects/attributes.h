// Reading and building attributes, lists of them, and edits.
// An attribute that KMIP defines, and any field, is named by its tag here.
#pragma once

#include "common/formats/protobuf.h"
#include "common/kmip/ttlv.h"

// The items lie in an arena. Start with {0}.
typedef struct {
    Pb__Attribute **items;
    size_t count;
    size_t capacity; // 0 while the items are a message's, which are copied before one is appended.
} km_attributes;

// The attributes of a key or a request.
#define KM_ATTRIBUTES_OF(message) ((km_attributes){.items = (message)->attributes, .count = (message)->n_attributes})
#define KM_ATTRIBUTES_PUT(message, list) ((message)->attributes = (list).items, (message)->n_attributes = (list).count)

// A value's case has the number of its km_ttlv_type.
static inline km_ttlv_type km_attribute_value_type(const Pb__AttributeValue *value) {
    return (km_ttlv_type)value->kind_case;
}
// These two give 0 or nothing for NULL, and for a value of the other kind.
int64_t km_attribute_value_number(const Pb__AttributeValue *value);
km_span km_attribute_value_bytes(const Pb__AttributeValue *value);
Pb__AttributeValue *km_attribute_value_of_number(km_arena *arena, km_ttlv_type type, int64_t number);
// It copies the bytes.
Pb__AttributeValue *km_attribute_value_of_bytes(km_arena *arena, km_ttlv_type type, km_span bytes);
// Appends it to a structure of TTLV, which borrows its bytes.
void km_attribute_value_write(km_arena *arena, km_ttlv *parent, uint32_t tag, const Pb__AttributeValue *value);

// Whether it is the attribute that KMIP defines under this tag.
bool km_attribute_is(const Pb__Attribute *attribute, uint32_t tag);
// Whether they are instances of one attribute.
bool km_attribute_same_name(const Pb__Attribute *a, const Pb__Attribute *b);
bool km_attribute_value_equal(const Pb__AttributeValue *a, const Pb__AttributeValue *b);
// It compares all but the index. The order of fields counts.
bool km_attribute_equal(const Pb__Attribute *a, const Pb__Attribute *b);
// With a NULL value it is a structure, which has no fields yet.
Pb__Attribute *km_attribute_new(km_arena *arena, uint32_t tag, Pb__AttributeValue *value);
void km_attribute_add_field(km_arena *arena, Pb__Attribute *attribute, uint32_t tag, Pb__AttributeValue *value);
void km_attribute_add_number(km_arena *arena, Pb__Attribute *attribute, uint32_t tag, km_ttlv_type type,
                             int64_t number);
// It copies the bytes.
void km_attribute_add_bytes(km_arena *arena, Pb__Attribute *attribute, uint32_t tag, km_ttlv_type type, km_span bytes);
// NULL if it has no such field, or if `attribute` is NULL.
const Pb__AttributeValue *km_attribute_field(const Pb__Attribute *attribute, uint32_t tag);

Pb__Attribute *km_attribute_new_link(km_arena *arena, uint32_t link_type, const char *object);
bool km_attribute_is_link(const Pb__Attribute *attribute, uint32_t link_type);

// The first instance, or NULL.
Pb__Attribute *km_attributes_find(km_attributes list, uint32_t tag);
// The number in the first instance, or 0.
int64_t km_attributes_number(km_attributes list, uint32_t tag);
// Whether it has an instance that km_attribute_equal finds the same.
bool km_attributes_include(km_attributes list, const Pb__Attribute *attribute);
void km_attributes_append(km_arena *arena, km_attributes *list, Pb__Attribute *attribute);
// Another list of the same items.
km_attributes km_attributes_copy(km_arena *arena, km_attributes list);
void km_attributes_remove_at(km_attributes *list, size_t place);
// Replaces the first instance, or adds one.
void km_attributes_set(km_arena *arena, km_attributes *list, Pb__Attribute *attribute);
void km_attributes_set_number(km_arena *arena, km_attributes *list, uint32_t tag, km_ttlv_type type, int64_t number);

Pb__AttributeEdit *km_attribute_edit_new(km_arena *arena, Pb__AttributeAction action, Pb__Attribute *attribute);
// These two name the instance that the edit is for, by its index or by its present value.
void km_attribute_edit_choose_index(Pb__AttributeEdit *edit, uint32_t index);
void km_attribute_edit_choose_current(Pb__AttributeEdit *edit, Pb__Attribute *current);
