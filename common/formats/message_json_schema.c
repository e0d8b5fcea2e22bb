#include "common/formats/message_json_schema.h"

#include <ctype.h>

// protobuf-c does not mark maps. protoc gives each the message type NameEntry, with the fields key and value.
bool km_schema_is_map(const ProtobufCFieldDescriptor *field) {
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->label != PROTOBUF_C_LABEL_REPEATED)
        return false;
    const ProtobufCMessageDescriptor *entry = field->descriptor;
    size_t len = strlen(entry->name);
    return len > 5 && strcmp(entry->name + len - 5, "Entry") == 0 && entry->n_fields == 2 &&
           strcmp(entry->fields[0].name, "key") == 0 && strcmp(entry->fields[1].name, "value") == 0;
}

// Each enum's first value is PREFIX_UNSPECIFIED, and the others share that prefix.
const char *km_schema_short_name(const ProtobufCEnumDescriptor *type, const ProtobufCEnumValue *value,
                                 char out[KM_SCHEMA_NAME_SIZE]) {
    const char *last_word = strrchr(type->values[0].name, '_');
    size_t prefix = last_word ? (size_t)(last_word + 1 - type->values[0].name) : 0;
    const char *name = value->name;
    if (strncmp(name, type->values[0].name, prefix) == 0)
        name += prefix;

    size_t len = 0;
    for (; name[len] && len + 1 < KM_SCHEMA_NAME_SIZE; len++)
        out[len] = (char)tolower((unsigned char)name[len]);
    out[len] = '\0';
    return out;
}

const char *km_schema_camel_name(const ProtobufCFieldDescriptor *field, char out[KM_SCHEMA_NAME_SIZE]) {
    size_t len = 0;
    bool begins_word = false;
    for (const char *at = field->name; *at && len + 1 < KM_SCHEMA_NAME_SIZE; at++) {
        if (*at != '_')
            out[len++] = (char)(begins_word ? toupper((unsigned char)*at) : *at);
        begins_word = *at == '_';
    }
    out[len] = '\0';
    return out;
}
