// No message type holds itself, so the schema bounds the depth of printing.
#include "client/kmsctl/formats/state_fields.h"

#include <stdio.h>

#include "client/kmsctl/formats/yaml_write.h"
#include "common/formats/duration.h"
#include "common/formats/json.h"

#define DURATION_SUFFIX "_seconds"

// The other fields of a key tell its history, or whether an operator has disabled it. A file must undo neither.
static const struct {
    const char *name;
    bool fixed;
} key_settings[] = {
    {.name = "type", .fixed = true},
    {.name = "size_bytes", .fixed = true},
    {.name = "backend", .fixed = true},
    {.name = "group", .fixed = true},
    {.name = "derived", .fixed = true},
    {.name = "convergent", .fixed = true},
    {.name = "exportable", .fixed = true},
    {.name = "plaintext_backup_allowed", .fixed = true},
    {.name = "imported"},
    {.name = "deletion_allowed"},
    {.name = "published"},
    {.name = "rotation_period_seconds"},
    {.name = "labels"},
};

static km_field_form form_of(const ProtobufCFieldDescriptor *proto) {
    bool repeated = proto->label == PROTOBUF_C_LABEL_REPEATED;
    if (proto->type == PROTOBUF_C_TYPE_STRING)
        return repeated ? KM_FIELD_TEXTS : KM_FIELD_TEXT;
    if (proto->type == PROTOBUF_C_TYPE_MESSAGE && repeated)
        return proto->descriptor == &pb__key__labels_entry__descriptor ? KM_FIELD_LABELS : KM_FIELD_MESSAGES;
    if (proto->type == PROTOBUF_C_TYPE_MESSAGE)
        return KM_FIELD_MESSAGE;
    if (proto->type == PROTOBUF_C_TYPE_BOOL && !repeated)
        return KM_FIELD_BOOL;
    if (proto->type == PROTOBUF_C_TYPE_UINT32 && !repeated)
        return KM_FIELD_NUMBER;
    if (proto->type == PROTOBUF_C_TYPE_UINT64 && !repeated && strstr(proto->name, DURATION_SUFFIX))
        return KM_FIELD_DURATION;
    km_panic("a protobuf field has a type that has no form in a state file");
}

static void add_field(km_state_fields *out, const ProtobufCFieldDescriptor *proto, bool fixed) {
    if (out->count == KM_STATE_MAX_FIELDS)
        km_panic("a message has more fields than KM_STATE_MAX_FIELDS");
    km_state_field *field = &out->fields[out->count++];
    *field = (km_state_field){.proto = proto, .form = form_of(proto), .fixed = fixed};
    size_t len = strlen(proto->name) - (field->form == KM_FIELD_DURATION ? strlen(DURATION_SUFFIX) : 0);
    snprintf(field->name, sizeof field->name, "%.*s", (int)len, proto->name);
}

void km_state_fields_of(const ProtobufCMessageDescriptor *type, km_state_fields *out) {
    out->count = 0;
    if (type == &pb__key__descriptor) {
        for (size_t i = 0; i < KM_COUNT(key_settings); i++)
            add_field(out, protobuf_c_message_descriptor_get_field_by_name(type, key_settings[i].name),
                      key_settings[i].fixed);
    } else if (type != &pb__namespace__descriptor) {
        bool is_item =
            type == &pb__issuer__descriptor || type == &pb__policy__descriptor || type == &pb__role__descriptor;
        for (unsigned i = is_item ? 1 : 0; i < type->n_fields; i++)
            add_field(out, &type->fields[i], false);
    }
}

bool km_state_field_is_set(const void *message, const km_state_field *field) {
    const void *value = km_field_value(message, field->proto);
    switch (field->form) {
    case KM_FIELD_TEXT:
        return km_span_of(*(const char *const *)value).len > 0;
    case KM_FIELD_BOOL:
        return *(const protobuf_c_boolean *)value;
    case KM_FIELD_NUMBER:
        return *(const uint32_t *)value > 0;
    case KM_FIELD_DURATION:
        return *(const uint64_t *)value > 0;
    case KM_FIELD_MESSAGE:
        return *(const void *const *)value != NULL;
    default:
        return *km_field_count(message, field->proto) > 0;
    }
}

static void print_texts(const char *const *texts, size_t count, km_buffer *out) {
    km_buffer_append_text(out, " [");
    for (size_t i = 0; i < count; i++) {
        km_buffer_append_text(out, i > 0 ? ", " : "");
        km_yaml_put_text(out, texts[i]);
    }
    km_buffer_append_text(out, "]\n");
}

// `message` may be NULL.
static void print_message(const void *message, int depth, km_buffer *out) {
    km_state_fields set = {0};
    if (message)
        km_state_differing_fields(message, NULL, &set);
    km_buffer_append_text(out, message && set.count == 0 ? " {}\n" : "\n");
    for (size_t i = 0; i < set.count; i++)
        km_state_print_field(message, &set.fields[i], depth, out);
}

static void print_messages(const void *const *messages, size_t count, int depth, km_buffer *out) {
    km_buffer_append_text(out, count > 0 ? "\n" : " []\n");
    for (size_t i = 0; i < count; i++) {
        size_t start = out->len;
        km_state_print_fields(messages[i], depth + 1, out);
        if (out->len == start) {
            km_yaml_put_indent(out, depth + 1);
            km_buffer_append_text(out, "{}\n");
        }
        out->data[start + 2 * (size_t)depth] = '-';
    }
}

static void print_labels(const Pb__Key__LabelsEntry *const *labels, size_t count, int depth, km_buffer *out) {
    km_buffer_append_text(out, count > 0 ? "\n" : " {}\n");
    for (size_t i = 0; i < count; i++) {
        km_yaml_put_indent(out, depth);
        km_yaml_put_text(out, labels[i]->key);
        km_buffer_append_text(out, ": ");
        km_yaml_put_text_value(out, depth, labels[i]->value);
    }
}

void km_state_print_field(const void *message, const km_state_field *field, int depth, km_buffer *out) {
    const void *value = km_field_value(message, field->proto);
    km_yaml_put_indent(out, depth);
    km_buffer_printf(out, "%s:", field->name);
    switch (field->form) {
    case KM_FIELD_TEXT:
        km_buffer_append_byte(out, ' ');
        return km_yaml_put_text_value(out, depth, *(const char *const *)value);
    case KM_FIELD_BOOL:
        return km_buffer_append_text(out, *(const protobuf_c_boolean *)value ? " true\n" : " false\n");
    case KM_FIELD_NUMBER:
        return km_buffer_printf(out, " %u\n", *(const uint32_t *)value);
    case KM_FIELD_DURATION:
        km_buffer_append_text(out, *(const uint64_t *)value > 0 ? " " : " 0");
        km_duration_print(*(const uint64_t *)value, out);
        return km_buffer_append_byte(out, '\n');
    case KM_FIELD_MESSAGE:
        return print_message(*(const void *const *)value, depth + 1, out);
    case KM_FIELD_TEXTS:
        return print_texts(*(const void *const *)value, *km_field_count(message, field->proto), out);
    case KM_FIELD_MESSAGES:
        return print_messages(*(const void *const *)value, *km_field_count(message, field->proto), depth + 1, out);
    case KM_FIELD_LABELS:
        return print_labels(*(const void *const *)value, *km_field_count(message, field->proto), depth + 1, out);
    }
}

void km_state_print_fields(const void *message, int depth, km_buffer *out) {
    km_state_fields set;
    km_state_differing_fields(message, NULL, &set);
    for (size_t i = 0; i < set.count; i++)
        km_state_print_field(message, &set.fields[i], depth, out);
}

static void print_elements_as_json(const void *message, const km_state_field *field, km_buffer *out) {
    const void *const *elements = *(const void *const **)km_field_value(message, field->proto);
    for (size_t i = 0; i < *km_field_count(message, field->proto); i++) {
        const Pb__Key__LabelsEntry *label = elements[i];
        if (field->form == KM_FIELD_LABELS)
            km_json_put_text(out, label->key, label->value);
        else if (field->form == KM_FIELD_TEXTS)
            km_json_put_text(out, NULL, elements[i]);
        else
            km_state_print_fields_as_json(elements[i], NULL, out);
    }
}

static void print_field_as_json(const void *message, const km_state_field *field, km_buffer *out) {
    const void *value = km_field_value(message, field->proto);
    KM_AUTO(km_buffer) duration = {0};
    switch (field->form) {
    case KM_FIELD_TEXT:
        return km_json_put_text(out, field->name, *(const char *const *)value);
    case KM_FIELD_BOOL:
        return km_json_put_bool(out, field->name, *(const protobuf_c_boolean *)value);
    case KM_FIELD_NUMBER:
        return km_json_put_uint(out, field->name, *(const uint32_t *)value);
    case KM_FIELD_DURATION:
        km_duration_print(*(const uint64_t *)value, &duration);
        return km_json_put_string(out, field->name, km_buffer_span(&duration));
    case KM_FIELD_MESSAGE:
        return km_state_print_fields_as_json(*(const void *const *)value, field->name, out);
    case KM_FIELD_LABELS:
        km_json_begin_object(out, field->name);
        print_elements_as_json(message, field, out);
        return km_json_end_object(out);
    default:
        km_json_begin_array(out, field->name);
        print_elements_as_json(message, field, out);
        return km_json_end_array(out);
    }
}

void km_state_print_fields_as_json(const void *message, const char *name, km_buffer *out) {
    km_state_fields set;
    km_state_differing_fields(message, NULL, &set);
    km_json_begin_object(out, name);
    for (size_t i = 0; i < set.count; i++)
        print_field_as_json(message, &set.fields[i], out);
    km_json_end_object(out);
}

static bool differs(const void *a, const void *b, const km_state_field *field) {
    if (!b)
        return km_state_field_is_set(a, field);
    KM_AUTO(km_buffer) first = {0};
    KM_AUTO(km_buffer) second = {0};
    km_state_print_field(a, field, 0, &first);
    km_state_print_field(b, field, 0, &second);
    return !km_span_equal(km_buffer_span(&first), km_buffer_span(&second));
}

void km_state_differing_fields(const void *a, const void *b, km_state_fields *out) {
    km_state_fields all;
    km_state_fields_of(((const ProtobufCMessage *)a)->descriptor, &all);
    out->count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (differs(a, b, &all.fields[i]))
            out->fields[out->count++] = all.fields[i];
}
