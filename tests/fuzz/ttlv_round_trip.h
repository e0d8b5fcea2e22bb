// What both of KMIP's fuzzers check of a message that decodes.
#pragma once

#include <stdlib.h>

#include "common/kmip/ttlv_binary.h"
#include "common/kmip/ttlv_json.h"

// Its binary form decodes, and encodes to the same bytes again.
static inline void check_binary_round_trip(const km_ttlv *item, km_arena *arena, km_buffer *binary) {
    km_ttlv_encode(item, binary);
    km_ttlv *again = NULL;
    if (binary->len != km_ttlv_message_bytes(binary->data) ||
        km_ttlv_decode(km_buffer_span(binary), arena, &again).code != KM_OK)
        abort();
    KM_AUTO(km_buffer) second = {0};
    km_ttlv_encode(again, &second);
    if (!km_span_equal(km_buffer_span(binary), km_buffer_span(&second)))
        abort();
}
