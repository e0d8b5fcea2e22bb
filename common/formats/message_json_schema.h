// What the reader and the writer of message_json.h both work out from protobuf-c's descriptors.
#pragma once

#include "common/formats/protobuf.h"

typedef enum { KM_STYLE_KEYMILL, KM_STYLE_CANONICAL } km_json_style;

enum { KM_SCHEMA_NAME_SIZE = 64 };

bool km_schema_is_map(const ProtobufCFieldDescriptor *field);
// "enabled" for KEY_STATE_ENABLED. Returns `out`.
const char *km_schema_short_name(const ProtobufCEnumDescriptor *type, const ProtobufCEnumValue *value,
                                 char out[KM_SCHEMA_NAME_SIZE]);
// "pageSize" for page_size. Returns `out`.
const char *km_schema_camel_name(const ProtobufCFieldDescriptor *field, char out[KM_SCHEMA_NAME_SIZE]);
