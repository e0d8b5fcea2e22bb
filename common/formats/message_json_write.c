// Prints messages as JSON. No message type holds itself, so the schema bounds the depth of the walk.
#include "common/formats/message_json.h"

#include "common/formats/json.h"
#include "common/formats/message_json_schema.h"

typedef struct {
    km_json_style style;
    km_buffer *out;
} printer;

static void print_message(const printer *p, const ProtobufCMessage *message, const char *name);

static void print_enum(const printer *p, const ProtobufCEnumDescriptor *type, int number, const char *name) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    if (!value)
        km_json_put_int(p->out, name, number);
    else if (p->style == KM_STYLE_CANONICAL)
        km_json_put_text(p->out, name, value->name);
    else
        km_json_put_text(p->out, name, km_schema_short_name(type, value, (char[KM_SCHEMA_NAME_SIZE]){0}));
}

// Canonical JSON quotes a 64-bit number, because JavaScript would round it.
static void print_wide_number(const printer *p, uint64_t bits, bool is_signed, const char *name) {
    const char *quote = p->style == KM_STYLE_CANONICAL ? "\"" : "";
    bool negative = is_signed && (int64_t)bits < 0;
    km_json_put_name(p->out, name);
    km_buffer_append_text(p->out, quote);
    km_buffer_append_text(p->out, negative ? "-" : "");
    km_decimal_encode(negative ? 0 - bits : bits, p->out);
    km_buffer_append_text(p->out, quote);
}

// Prints the value at that index of an array of the field's type.
static void print_value(const printer *p, const ProtobufCFieldDescriptor *field, const void *values, size_t index,
                        const char *name) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        return km_json_put_int(p->out, name, ((const int32_t *)values)[index]);
    case PROTOBUF_C_TYPE_UINT32:
        return km_json_put_uint(p->out, name, ((const uint32_t *)values)[index]);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return print_wide_number(p, ((const uint64_t *)values)[index], field->type == PROTOBUF_C_TYPE_INT64, name);
    case PROTOBUF_C_TYPE_BOOL:
        return km_json_put_bool(p->out, name, ((const protobuf_c_boolean *)values)[index]);
    case PROTOBUF_C_TYPE_ENUM:
        return print_enum(p, field->descriptor, ((const int *)values)[index], name);
    case PROTOBUF_C_TYPE_STRING:
        return km_json_put_string(p->out, name, km_span_of(((const char *const *)values)[index]));
    case PROTOBUF_C_TYPE_BYTES:
        return km_json_put_base64(p->out, name, km_pb_span(((const ProtobufCBinaryData *)values)[index]));
    case PROTOBUF_C_TYPE_MESSAGE:
        return print_message(p, ((const ProtobufCMessage *const *)values)[index], name);
    default:
        km_panic("a protobuf field has a type that has no JSON form here");
    }
}

static void print_map(const printer *p, const ProtobufCMessage *const *entries, size_t count, const char *name) {
    km_json_begin_object(p->out, name);
    for (size_t i = 0; i < count; i++) {
        const ProtobufCFieldDescriptor *fields = entries[i]->descriptor->fields;
        const char *entry = (const char *)entries[i];
        const char *key = *(const char *const *)(entry + fields[0].offset);
        print_value(p, &fields[1], entry + fields[1].offset, 0, key ? key : "");
    }
    km_json_end_object(p->out);
}

static void print_field(const printer *p, const char *message, const ProtobufCFieldDescriptor *field,
                        const char *name) {
    const void *member = message + field->offset, *quantifier = message + field->quantifier_offset;
    if (km_schema_is_map(field)) {
        print_map(p, *(const void *const *)member, *(const size_t *)quantifier, name);
    } else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        km_json_begin_array(p->out, name);
        for (size_t i = 0; i < *(const size_t *)quantifier; i++)
            print_value(p, field, *(const void *const *)member, i, NULL);
        km_json_end_array(p->out);
    } else if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id) {
        km_json_put_null(p->out, name);
    } else {
        print_value(p, field, member, 0, name);
    }
}

// Whether the field would be there in the encoded message.
static bool is_set(const char *message, const ProtobufCFieldDescriptor *field) {
    const void *member = message + field->offset, *quantifier = message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier > 0;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(const uint32_t *)quantifier == field->id;

    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return *(const uint64_t *)member != 0;
    case PROTOBUF_C_TYPE_STRING:
        return *(const char *const *)member && **(const char *const *)member;
    case PROTOBUF_C_TYPE_BYTES:
        return ((const ProtobufCBinaryData *)member)->len > 0;
    case PROTOBUF_C_TYPE_MESSAGE:
        return *(const ProtobufCMessage *const *)member != NULL;
    default:
        return *(const uint32_t *)member != 0;
    }
}

static void print_message(const printer *p, const ProtobufCMessage *message, const char *name) {
    if (!message)
        return km_json_put_null(p->out, name);
    km_json_begin_object(p->out, name);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (p->style == KM_STYLE_KEYMILL)
            print_field(p, (const char *)message, field, field->name);
        else if (is_set((const char *)message, field))
            print_field(p, (const char *)message, field, km_schema_camel_name(field, (char[KM_SCHEMA_NAME_SIZE]){0}));
    }
    km_json_end_object(p->out);
}

void km_message_to_json(const void *message, km_buffer *out) {
    print_message(&(printer){.style = KM_STYLE_KEYMILL, .out = out}, message, NULL);
}

void km_message_to_canonical_json(const void *message, km_buffer *out) {
    print_message(&(printer){.style = KM_STYLE_CANONICAL, .out = out}, message, NULL);
}
