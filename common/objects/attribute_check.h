// Checks the form and size of attributes that callers send.
#pragma once

#include "common/objects/attribute_rules.h"

enum {
    // Of one key. What only the server sets does not count.
    KM_MAX_ATTRIBUTES = 200,
    KM_MAX_ATTRIBUTES_BYTES = 16 << 10, // As protobuf.

    KM_MAX_ATTRIBUTE_NAME_BYTES = 128, // A vendor, and a vendor's name for an attribute.
    KM_MAX_ATTRIBUTE_VALUE_BYTES = 4096,
    KM_MAX_ATTRIBUTE_FIELDS = 32,
};

// The name that messages use: "ObjectGroup", or with a vendor "x-Barcode".
const char *km_attribute_label(const Pb__Attribute *attribute, km_arena *arena);

// Checks only the vendor and the name. *out is NULL for a vendor's attribute.
KM_RESULT km_attribute_check_name(const Pb__Attribute *attribute, const km_attribute_rule **out);
// Checks the name, the types and the sizes, but not who may set it. *out is a copy in the form that is stored: its
// index is 0, and a standard structure's fields are in the standard's order. It borrows the values.
KM_RESULT km_attribute_check(const Pb__Attribute *given, km_arena *arena, Pb__Attribute **out);
// The same for a search, in which a structure may lack fields that it would otherwise need.
KM_RESULT km_attribute_check_filter(const Pb__Attribute *given, km_arena *arena, Pb__Attribute **out);
// Checks the limits on all that one key has.
KM_RESULT km_attributes_check_size(km_attributes list);
