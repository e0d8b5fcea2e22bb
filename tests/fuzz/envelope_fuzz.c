// Base64, hex and envelopes: what is read can be written and read again.
#include <stdlib.h>

#include "common/crypto/envelope.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const km_span input = {data, size};
    for (km_base64_kind kind = KM_BASE64; kind <= KM_BASE64_URL; kind++) {
        KM_AUTO(km_buffer) bytes = {0};
        KM_AUTO(km_buffer) text = {0};
        KM_AUTO(km_buffer) again = {0};
        if (km_envelope_from_text(input, kind, "input", &bytes).code != KM_OK)
            km_buffer_append(&bytes, input);
        if (km_envelope_to_text(km_buffer_span(&bytes), kind, &text).code == KM_OK &&
            (km_envelope_from_text(km_buffer_span(&text), kind, "text", &again).code != KM_OK ||
             !km_span_equal(km_buffer_span(&bytes), km_buffer_span(&again))))
            abort();
    }
    KM_AUTO(km_buffer) from_hex = {0};
    if (km_hex_decode(input, "input", &from_hex).code == KM_OK && from_hex.len * 2 != size)
        abort();
    return 0;
}
