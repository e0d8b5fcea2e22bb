// No message type holds itself, so the schema bounds the depth of both walks.
#include "client/lib/message_json.h"

#include <ctype.h>

#include "common/base/utf8.h"
#include "common/formats/json.h"
#include "common/formats/wire.h"

enum { SHORT_NAME_SIZE = 64 };

// protobuf-c does not mark maps. protoc gives each the message type NameEntry, with the fields key and value.
static bool is_map(const ProtobufCFieldDescriptor *field) {
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->label != PROTOBUF_C_LABEL_REPEATED)
        return false;
    const ProtobufCMessageDescriptor *entry = field->descriptor;
    size_t len = strlen(entry->name);
    return len > 5 && strcmp(entry->name + len - 5, "Entry") == 0 && entry->n_fields == 2 &&
           strcmp(entry->fields[0].name, "key") == 0 && strcmp(entry->fields[1].name, "value") == 0;
}

// Each enum's first value is PREFIX_UNSPECIFIED, and the others share that prefix.
static const char *short_name(const ProtobufCEnumDescriptor *type, const ProtobufCEnumValue *value,
                              char out[SHORT_NAME_SIZE]) {
    const char *last_word = strrchr(type->values[0].name, '_');
    size_t prefix = last_word ? (size_t)(last_word + 1 - type->values[0].name) : 0;
    const char *name = value->name;
    if (strncmp(name, type->values[0].name, prefix) == 0)
        name += prefix;

    size_t len = 0;
    for (; name[len] && len + 1 < SHORT_NAME_SIZE; len++)
        out[len] = (char)tolower((unsigned char)name[len]);
    out[len] = '\0';
    return out;
}

static void print_message(const ProtobufCMessage *message, const char *name, km_buffer *out);

static void print_enum(const ProtobufCEnumDescriptor *type, int number, const char *name, km_buffer *out) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    if (value)
        km_json_put_text(out, name, short_name(type, value, (char[SHORT_NAME_SIZE]){0}));
    else
        km_json_put_int(out, name, number);
}

// Prints the value at that index of an array of the field's type.
static void print_value(const ProtobufCFieldDescriptor *field, const void *values, size_t index, const char *name,
                        km_buffer *out) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        return km_json_put_int(out, name, ((const int32_t *)values)[index]);
    case PROTOBUF_C_TYPE_INT64:
        return km_json_put_int(out, name, ((const int64_t *)values)[index]);
    case PROTOBUF_C_TYPE_UINT32:
        return km_json_put_uint(out, name, ((const uint32_t *)values)[index]);
    case PROTOBUF_C_TYPE_UINT64:
        return km_json_put_uint(out, name, ((const uint64_t *)values)[index]);
    case PROTOBUF_C_TYPE_BOOL:
        return km_json_put_bool(out, name, ((const protobuf_c_boolean *)values)[index]);
    case PROTOBUF_C_TYPE_ENUM:
        return print_enum(field->descriptor, ((const int *)values)[index], name, out);
    case PROTOBUF_C_TYPE_STRING:
        return km_json_put_string(out, name, km_span_of(((const char *const *)values)[index]));
    case PROTOBUF_C_TYPE_BYTES:
        return km_json_put_base64(out, name, km_pb_span(((const ProtobufCBinaryData *)values)[index]));
    case PROTOBUF_C_TYPE_MESSAGE:
        return print_message(((const ProtobufCMessage *const *)values)[index], name, out);
    default:
        km_panic("a protobuf field has a type that has no JSON form here");
    }
}

static void print_map(const char *name, const ProtobufCMessage *const *entries, size_t count, km_buffer *out) {
    km_json_begin_object(out, name);
    for (size_t i = 0; i < count; i++) {
        const ProtobufCFieldDescriptor *fields = entries[i]->descriptor->fields;
        const char *entry = (const char *)entries[i];
        const char *key = *(const char *const *)(entry + fields[0].offset);
        print_value(&fields[1], entry + fields[1].offset, 0, key ? key : "", out);
    }
    km_json_end_object(out);
}

static void print_field(const char *message, const ProtobufCFieldDescriptor *field, km_buffer *out) {
    const void *member = message + field->offset, *quantifier = message + field->quantifier_offset;
    if (is_map(field)) {
        print_map(field->name, *(const void *const *)member, *(const size_t *)quantifier, out);
    } else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        km_json_begin_array(out, field->name);
        for (size_t i = 0; i < *(const size_t *)quantifier; i++)
            print_value(field, *(const void *const *)member, i, NULL, out);
        km_json_end_array(out);
    } else if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id) {
        km_json_put_null(out, field->name);
    } else {
        print_value(field, member, 0, field->name, out);
    }
}

static void print_message(const ProtobufCMessage *message, const char *name, km_buffer *out) {
    if (!message)
        return km_json_put_null(out, name);
    km_json_begin_object(out, name);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++)
        print_field((const char *)message, &message->descriptor->fields[i], out);
    km_json_end_object(out);
}

void km_message_to_json(const void *message, km_buffer *out) {
    print_message(message, NULL, out);
}

static KM_RESULT must_be(const ProtobufCFieldDescriptor *field, const char *what) {
    return km_fail(KM_INVALID, "the field '%s' must be %s", field->name, what);
}

// Protobuf's own JSON form writes 64-bit numbers as strings, so those are taken too.
static KM_RESULT read_number(const ProtobufCFieldDescriptor *field, const km_json *value, uint64_t *out) {
    bool is_signed = field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_INT64;
    bool is_wide = field->type == PROTOBUF_C_TYPE_INT64 || field->type == PROTOBUF_C_TYPE_UINT64;
    bool negative = is_signed && km_span_starts_with(value->text, "-");

    uint64_t limit = is_wide ? UINT64_MAX : UINT32_MAX;
    if (is_signed)
        limit /= 2;
    if (negative) // Two's complement reaches one further below zero than above.
        limit++;

    km_span digits = negative ? km_span_from(value->text, 1) : value->text;
    uint64_t magnitude = 0;
    if (!km_span_to_u64(digits, &magnitude) || magnitude > limit)
        return must_be(field, "a whole number within its range");
    *out = negative ? 0 - magnitude : magnitude;
    return KM_SUCCESS;
}

static KM_RESULT read_enum(const ProtobufCFieldDescriptor *field, const km_json *value, uint64_t *out) {
    const ProtobufCEnumDescriptor *type = field->descriptor;
    for (const ProtobufCEnumValue *known = type->values; known < type->values + type->n_values; known++)
        if (km_span_is(km_json_string(value), known->name) ||
            km_span_is(km_json_string(value), short_name(type, known, (char[SHORT_NAME_SIZE]){0}))) {
            *out = (uint64_t)known->value;
            return KM_SUCCESS;
        }
    return km_fail(KM_INVALID, "the field '%s' must name a value of %s", field->name, type->name);
}

static KM_RESULT encode_message(const ProtobufCMessageDescriptor *type, const km_json *object, km_buffer *out);

static KM_RESULT encode_length_delimited(const ProtobufCFieldDescriptor *field, const km_json *value, km_buffer *out) {
    size_t opened = km_wire_open(out, field->id);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        KM_TRY(encode_message(field->descriptor, value, out));
    else if (value->kind != KM_JSON_STRING || !km_utf8_valid(value->text))
        return must_be(field, "a string of UTF-8 without a NUL");
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        KM_TRY(km_base64_decode(value->text, KM_BASE64, field->name, out));
    else
        km_buffer_append(out, value->text);
    km_wire_close(out, opened);
    return KM_SUCCESS;
}

static KM_RESULT encode_value(const ProtobufCFieldDescriptor *field, const km_json *value, km_buffer *out) {
    if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING ||
        field->type == PROTOBUF_C_TYPE_BYTES)
        return encode_length_delimited(field, value, out);

    uint64_t number = 0;
    if (field->type == PROTOBUF_C_TYPE_ENUM)
        KM_TRY(read_enum(field, value, &number));
    else if (field->type != PROTOBUF_C_TYPE_BOOL)
        KM_TRY(read_number(field, value, &number));
    else if (value->kind == KM_JSON_BOOL)
        number = km_json_true(value);
    else
        return must_be(field, "true or false");

    // A zero is written too: in a oneof it differs from no value.
    km_wire_put_pair(out, (uint64_t)field->id << 3 | KM_WIRE_VARINT, number);
    return KM_SUCCESS;
}

static KM_RESULT encode_entry(const ProtobufCFieldDescriptor *map, const km_json *member, km_buffer *out) {
    const ProtobufCFieldDescriptor *fields = ((const ProtobufCMessageDescriptor *)map->descriptor)->fields;
    size_t opened = km_wire_open(out, map->id);
    KM_TRY(encode_value(&fields[0], &(km_json){.kind = KM_JSON_STRING, .text = member->name}, out));
    KM_TRY(encode_value(&fields[1], member, out));
    km_wire_close(out, opened);
    return KM_SUCCESS;
}

static KM_RESULT encode_field(const ProtobufCFieldDescriptor *field, const km_json *value, km_buffer *out) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return encode_value(field, value, out);
    bool map = is_map(field);
    if (value->kind != (map ? KM_JSON_OBJECT : KM_JSON_ARRAY))
        return must_be(field, map ? "an object" : "an array");
    KM_JSON_EACH(item, value) {
        KM_TRY(map ? encode_entry(field, item, out) : encode_value(field, item, out));
    }
    return KM_SUCCESS;
}

static KM_RESULT encode_message(const ProtobufCMessageDescriptor *type, const km_json *object, km_buffer *out) {
    if (object->kind != KM_JSON_OBJECT)
        return km_fail(KM_INVALID, "a %s must be a JSON object", type->name);
    KM_JSON_EACH(member, object) {
        const char *name = (const char *)member->name.data;
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(type, name);
        if (!field || !km_span_is(member->name, field->name))
            return km_fail(KM_INVALID, "%s has no field '%.*s'", type->name, KM_SHOW(member->name));
        if (km_json_get(object, name) != member)
            return km_fail(KM_INVALID, "the field '%s' is given twice", name);
        if (member->kind != KM_JSON_NULL)
            KM_TRY(encode_field(field, member, out));
    }
    return KM_SUCCESS;
}

km_status km_message_from_json_in(km_arena *arena, const ProtobufCMessageDescriptor *type, km_span json,
                                  km_buffer *out) {
    const km_json *tree = NULL;
    KM_TRY(km_json_parse(json, "input", arena, &tree));
    return encode_message(type, tree, out);
}

km_status km_message_from_json(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    return km_message_from_json_in(&arena, type, json, out);
}
