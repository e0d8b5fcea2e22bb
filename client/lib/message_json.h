// Protobuf messages to and from JSON, by their descriptors. Fields have their .proto names, 64-bit numbers are numbers,
// bytes are base64, maps are objects, and enum values have short lower-case names: KEY_STATE_ENABLED is "enabled".
#pragma once

#include "common/formats/protobuf.h"

// Appends one object, on one line, with every field. A message or a oneof member that is not set is null.
void km_message_to_json(const void *message, km_buffer *out);
// Appends the encoded message. Unknown fields and values of the wrong type are refused; null leaves a field unset.
KM_RESULT km_message_from_json(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out);
// The same, with its working memory in the caller's arena.
KM_RESULT km_message_from_json_in(km_arena *arena, const ProtobufCMessageDescriptor *type, km_span json,
                                  km_buffer *out);
