// What works alike on a protobuf-c message of any type.
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

// The address of the field's value. For a repeated field, that value points to the array.
static inline void *km_field_value(const void *message, const ProtobufCFieldDescriptor *field) {
    return (char *)message + field->offset;
}

// The address of a repeated field's length.
static inline size_t *km_field_count(const void *message, const ProtobufCFieldDescriptor *field) {
    return (size_t *)((char *)message + field->quantifier_offset);
}

// NULL if the message has no field of that name.
static inline const ProtobufCFieldDescriptor *km_field_named(const void *message, const char *name) {
    return protobuf_c_message_descriptor_get_field_by_name(((const ProtobufCMessage *)message)->descriptor, name);
}

// Whether two messages of one type have the same encoding. NULL equals only NULL. Not for secrets.
bool km_messages_equal(const void *a, const void *b);
