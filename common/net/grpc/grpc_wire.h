// The pieces of gRPC's HTTP/2 mapping that have a syntax of their own.
#pragma once

#include "common/base/buffer.h"

enum { KM_GRPC_PREFIX_BYTES = 5 }; // Before each message: a compression flag and a 32-bit length.

// The size, prefix included, of the message that `input` starts with; 0 while the prefix itself is incomplete.
// Refuses a compressed message, and one over max_bytes.
KM_RESULT km_grpc_message_size(km_span input, size_t max_bytes, size_t *out);
void km_grpc_put_message(km_buffer *out, km_span message);

// Reads a grpc-timeout header, rounding up to whole microseconds.
KM_RESULT km_grpc_timeout_parse(km_span text, int64_t *out_us);
// Whether a content-type names gRPC with protobuf messages.
bool km_grpc_is_content_type(km_span text);
// Appends text in the percent-encoding of the grpc-message header.
void km_grpc_put_status_text(km_buffer *out, km_span text);
