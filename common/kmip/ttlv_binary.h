// The binary form of TTLV.
#pragma once

#include "common/kmip/ttlv.h"

// The size of the whole message that starts with these bytes.
uint64_t km_ttlv_message_bytes(const uint8_t header[KM_TTLV_HEADER_BYTES]);
// Decodes exactly one item. The tree borrows from `message`.
KM_RESULT km_ttlv_decode(km_span message, km_arena *arena, km_ttlv **out);
// Appends the item, without those that follow it.
void km_ttlv_encode(const km_ttlv *item, km_buffer *out);
// How many bytes that appends.
size_t km_ttlv_encoded_bytes(const km_ttlv *item);
