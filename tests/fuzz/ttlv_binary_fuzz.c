// KMIP's binary form. Whatever decodes has the same size when it is encoded, and can be written as JSON.
#include "tests/fuzz/ttlv_round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) binary = {0};
    KM_AUTO(km_buffer) text = {0};
    km_ttlv *item = NULL;
    if (km_ttlv_decode((km_span){data, size}, &arena, &item).code != KM_OK)
        return 0;
    check_binary_round_trip(item, &arena, &binary);
    if (binary.len != size)
        abort();
    km_ttlv_encode_json(item, NULL, &text);
    return 0;
}
