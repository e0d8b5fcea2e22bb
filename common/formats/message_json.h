// Protobuf messages to and from JSON, by their descriptors. There are two styles. In both, bytes are base64, maps are
// objects, unknown fields and values of the wrong type are refused, and null leaves a field unset.
#pragma once

#include "common/formats/protobuf.h"

// ---- The style of libkeymill and kmsctl
//
// Fields have their .proto names, 64-bit numbers are numbers, and enum values have short lower-case names:
// KEY_STATE_ENABLED is "enabled".

// Appends one object, on one line, with every field. A message or a oneof member that is not set is null.
void km_message_to_json(const void *message, km_buffer *out);
// Appends the encoded message.
KM_RESULT km_message_from_json(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out);
// The same, with its working memory in the caller's arena.
KM_RESULT km_message_from_json_in(km_arena *arena, const ProtobufCMessageDescriptor *type, km_span json,
                                  km_buffer *out);

// ---- Protobuf's canonical JSON
//
// Fields have lowerCamelCase names, 64-bit numbers are strings, and enum values have their full names.

// Appends one object, on one line. A field that has its default value is left out, unless it is a oneof's set member.
void km_message_to_canonical_json(const void *message, km_buffer *out);
// Appends the encoded message. It also takes .proto names, enum values by number, any notation of a whole number, and
// any kind of base64. It refuses two members of one oneof, and a map's key that is given twice.
KM_RESULT km_message_from_canonical_json(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out);
