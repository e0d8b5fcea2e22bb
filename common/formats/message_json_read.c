// Encodes messages from JSON. No message type holds itself, so the schema bounds the depth of the walk.
//
// A coordinator reads canonical JSON before it knows who sent it, so no step here may take quadratic time.
#include "common/formats/message_json.h"

#include <stdlib.h>

#include "common/base/utf8.h"
#include "common/formats/json.h"
#include "common/formats/json_number.h"
#include "common/formats/message_json_schema.h"
#include "common/formats/wire.h"

typedef struct {
    km_json_style style;
    km_arena *arena;
    km_buffer *out;
} encoder;

static KM_RESULT must_be(const ProtobufCFieldDescriptor *field, const char *what) {
    return km_fail(KM_INVALID, "the field '%s' must be %s", field->name, what);
}

// ---- Values

// Both styles take a number in a string too.
static KM_RESULT read_number(const encoder *e, const ProtobufCFieldDescriptor *field, const km_json *value,
                             uint64_t *out) {
    bool is_signed = field->type != PROTOBUF_C_TYPE_UINT32 && field->type != PROTOBUF_C_TYPE_UINT64;
    bool is_wide = field->type == PROTOBUF_C_TYPE_INT64 || field->type == PROTOBUF_C_TYPE_UINT64;
    bool negative = (is_signed || e->style == KM_STYLE_CANONICAL) && km_span_starts_with(value->text, "-");

    uint64_t limit = is_wide ? UINT64_MAX : UINT32_MAX;
    if (is_signed)
        limit /= 2;
    if (negative) // Two's complement reaches one further below zero than above. An unsigned field takes only -0.
        limit = is_signed ? limit + 1 : 0;

    km_span digits = negative ? km_span_from(value->text, 1) : value->text;
    uint64_t magnitude = 0;
    bool is_whole =
        e->style == KM_STYLE_CANONICAL ? km_json_number_to_u64(digits, &magnitude) : km_span_to_u64(digits, &magnitude);
    if (!is_whole || magnitude > limit)
        return must_be(field, "a whole number within its range");
    *out = negative ? 0 - magnitude : magnitude;
    return KM_SUCCESS;
}

static KM_RESULT read_enum(const encoder *e, const ProtobufCFieldDescriptor *field, const km_json *value,
                           uint64_t *out) {
    const ProtobufCEnumDescriptor *type = field->descriptor;
    km_span name = km_json_string(value);
    for (const ProtobufCEnumValue *known = type->values; known < type->values + type->n_values; known++)
        if (km_span_is(name, known->name) ||
            (e->style == KM_STYLE_KEYMILL &&
             km_span_is(name, km_schema_short_name(type, known, (char[KM_SCHEMA_NAME_SIZE]){0})))) {
            *out = (uint64_t)known->value;
            return KM_SUCCESS;
        }
    if (e->style == KM_STYLE_KEYMILL)
        return km_fail(KM_INVALID, "the field '%s' must name a value of %s", field->name, type->name);

    if (read_number(e, field, value, out).code == KM_OK && protobuf_c_enum_descriptor_get_value(type, (int)*out))
        return KM_SUCCESS;
    return km_fail(KM_INVALID, "the field '%s' must name a value of %s, such as %s", field->name, type->name,
                   type->values[type->n_values - 1].name);
}

static KM_RESULT encode_text(const encoder *e, const ProtobufCFieldDescriptor *field, const km_json *value) {
    if (field->type == PROTOBUF_C_TYPE_BYTES && e->style == KM_STYLE_CANONICAL)
        return value->kind == KM_JSON_STRING ? km_base64_decode_any(value->text, field->name, e->out)
                                             : must_be(field, "a string of base64");
    if (value->kind != KM_JSON_STRING || !km_utf8_valid(value->text))
        return must_be(field, "a string of UTF-8 without a NUL");
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return km_base64_decode(value->text, KM_BASE64, field->name, e->out);
    km_buffer_append(e->out, value->text);
    return KM_SUCCESS;
}

static KM_RESULT encode_message(const encoder *e, const ProtobufCMessageDescriptor *type, const km_json *object);

static KM_RESULT encode_value(const encoder *e, const ProtobufCFieldDescriptor *field, const km_json *value) {
    bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
    if (is_message || field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES) {
        size_t opened = km_wire_open(e->out, field->id);
        KM_TRY(is_message ? encode_message(e, field->descriptor, value) : encode_text(e, field, value));
        km_wire_close(e->out, opened);
        return KM_SUCCESS;
    }

    uint64_t number = 0;
    if (field->type == PROTOBUF_C_TYPE_ENUM)
        KM_TRY(read_enum(e, field, value, &number));
    else if (field->type != PROTOBUF_C_TYPE_BOOL)
        KM_TRY(read_number(e, field, value, &number));
    else if (value->kind == KM_JSON_BOOL)
        number = km_json_true(value);
    else
        return must_be(field, "true or false");

    // A zero is written too: in a oneof it differs from no value.
    km_wire_put_pair(e->out, (uint64_t)field->id << 3 | KM_WIRE_VARINT, number);
    return KM_SUCCESS;
}

// ---- Maps and lists

static int compare_keys(const void *left, const void *right) {
    const km_span *a = left, *b = right;
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return a->len > 0 ? memcmp(a->data, b->data, a->len) : 0;
}

static KM_RESULT check_keys_differ(const encoder *e, const ProtobufCFieldDescriptor *map, const km_json *object) {
    km_span *keys = KM_ARENA_NEW(e->arena, km_span, object->count);
    size_t count = 0;
    KM_JSON_EACH(member, object) {
        keys[count++] = member->name;
    }

    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (km_span_equal(keys[i - 1], keys[i]))
            return km_fail(KM_INVALID, "the field '%s' has the key '%.*s' twice", map->name, KM_SHOW(keys[i]));
    return KM_SUCCESS;
}

static KM_RESULT encode_entry(const encoder *e, const ProtobufCFieldDescriptor *map, const km_json *member) {
    const ProtobufCFieldDescriptor *fields = ((const ProtobufCMessageDescriptor *)map->descriptor)->fields;
    size_t opened = km_wire_open(e->out, map->id);
    KM_TRY(encode_value(e, &fields[0], &(km_json){.kind = KM_JSON_STRING, .text = member->name}));
    KM_TRY(encode_value(e, &fields[1], member));
    km_wire_close(e->out, opened);
    return KM_SUCCESS;
}

static KM_RESULT encode_field(const encoder *e, const ProtobufCFieldDescriptor *field, const km_json *value) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return encode_value(e, field, value);
    bool map = km_schema_is_map(field);
    if (value->kind != (map ? KM_JSON_OBJECT : KM_JSON_ARRAY))
        return must_be(field, map ? "an object" : "an array");
    if (map && e->style == KM_STYLE_CANONICAL)
        KM_TRY(check_keys_differ(e, field, value));
    KM_JSON_EACH(item, value) {
        KM_TRY(map ? encode_entry(e, field, item) : encode_value(e, field, item));
    }
    return KM_SUCCESS;
}

// ---- Messages

static const ProtobufCFieldDescriptor *find_field(const encoder *e, const ProtobufCMessageDescriptor *type,
                                                  km_span name) {
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        // Both spellings begin alike, so this rules out most fields at once.
        if (name.len == 0 || name.data[0] != (uint8_t)field->name[0])
            continue;
        if (km_span_is(name, field->name) ||
            (e->style == KM_STYLE_CANONICAL &&
             km_span_is(name, km_schema_camel_name(field, (char[KM_SCHEMA_NAME_SIZE]){0}))))
            return field;
    }
    return NULL;
}

typedef enum __attribute__((packed)) { ABSENT, GIVEN_AS_NULL, GIVEN } presence;

// The members of a oneof share the place where protobuf-c notes which of them is set.
static KM_RESULT check_oneof_is_unset(const ProtobufCMessageDescriptor *type, const presence *seen,
                                      const ProtobufCFieldDescriptor *field) {
    for (unsigned i = 0; i < type->n_fields; i++)
        if (seen[i] == GIVEN && type->fields[i].quantifier_offset == field->quantifier_offset)
            return km_fail(KM_INVALID, "%s takes only one of the fields '%s' and '%s'", type->name,
                           type->fields[i].name, field->name);
    return KM_SUCCESS;
}

static KM_RESULT encode_message(const encoder *e, const ProtobufCMessageDescriptor *type, const km_json *object) {
    if (object->kind != KM_JSON_OBJECT)
        return km_fail(KM_INVALID, "a %s must be a JSON object", type->name);
    presence seen[KM_MAX_MESSAGE_FIELDS] = {ABSENT};
    if (type->n_fields > KM_MAX_MESSAGE_FIELDS)
        km_panic("a message type has too many fields");

    KM_JSON_EACH(member, object) {
        const ProtobufCFieldDescriptor *field = find_field(e, type, member->name);
        if (!field)
            return km_fail(KM_INVALID, "%s has no field '%.*s'", type->name, KM_SHOW(member->name));
        if (seen[field - type->fields] != ABSENT)
            return km_fail(KM_INVALID, "the field '%s' is given twice", field->name);
        if (member->kind == KM_JSON_NULL) {
            seen[field - type->fields] = GIVEN_AS_NULL;
            continue;
        }

        if (e->style == KM_STYLE_CANONICAL && (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
            KM_TRY(check_oneof_is_unset(type, seen, field));
        seen[field - type->fields] = GIVEN;
        KM_TRY(encode_field(e, field, member));
    }
    return KM_SUCCESS;
}

km_status km_message_from_json_in(km_arena *arena, const ProtobufCMessageDescriptor *type, km_span json,
                                  km_buffer *out) {
    const km_json *tree = NULL;
    KM_TRY(km_json_parse(json, "input", arena, &tree));
    return encode_message(&(encoder){.style = KM_STYLE_KEYMILL, .arena = arena, .out = out}, type, tree);
}

km_status km_message_from_json(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    return km_message_from_json_in(&arena, type, json, out);
}

km_status km_message_from_canonical_json(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *tree = NULL;
    KM_TRY(km_json_parse_borrowing(json, "message", &arena, &tree));
    if (json.len > 0 && memchr(json.data, '\\', json.len) && km_json_has_unfinished_pair(json))
        return km_fail(KM_INVALID, "the message has a \\u escape that is half of a surrogate pair");
    return encode_message(&(encoder){.style = KM_STYLE_CANONICAL, .arena = &arena, .out = out}, type, tree);
}
