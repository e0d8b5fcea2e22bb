// KMIP's JSON form. Whatever decodes is written as JSON that decodes to the same message.
#include "tests/fuzz/ttlv_round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) binary = {0};
    KM_AUTO(km_buffer) text = {0};
    KM_AUTO(km_buffer) binary_again = {0};
    km_ttlv *item = NULL, *again = NULL;
    uint32_t operation = 0;
    if (km_ttlv_decode_json((km_span){data, size}, &arena, &item, &operation).code != KM_OK)
        return 0;
    check_binary_round_trip(item, &arena, &binary);

    km_ttlv_encode_json(item, NULL, &text);
    if (km_ttlv_decode_json(km_buffer_span(&text), &arena, &again, &operation).code != KM_OK)
        abort();
    km_ttlv_encode(again, &binary_again);
    if (!km_span_equal(km_buffer_span(&binary), km_buffer_span(&binary_again)))
        abort();
    return 0;
}
