// Encoded responses as canonical JSON. Both functions append to `out`, and may leave a part there if they fail.
#pragma once

#include "common/formats/protobuf.h"

KM_RESULT km_response_to_json(const ProtobufCMessageDescriptor *type, km_span encoded, km_buffer *out);
// The same for a BatchResponse. Once the JSON has `max_bytes`, the results of calls that changed nothing are replaced
// by failures.
KM_RESULT km_batch_response_to_json(km_span encoded, size_t max_bytes, km_buffer *out);
