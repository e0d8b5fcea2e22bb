// The JSON form of TTLV, in which an item is {"tag": ..., "type": ..., "value": ...}.
#pragma once

#include "common/kmip/ttlv.h"

// Decodes exactly one item, within the same limits as the binary form. The tree may borrow from `text`.
//
// Cosmian's KMS also takes a request's bare payload, tagged with its operation: {"tag": "Create", ...}. That gives a
// RequestPayload and sets *operation, which is 0 for any other item.
KM_RESULT km_ttlv_decode_json(km_span text, km_arena *arena, km_ttlv **out, uint32_t *operation);
// Appends the item. `name` takes the place of its tag, unless it is NULL.
void km_ttlv_encode_json(const km_ttlv *item, const char *name, km_buffer *out);
