#include "common/net/grpc/grpc_wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span input = {data, size};
    size_t message_size = 0;
    if (km_grpc_message_size(input, 100, &message_size).code == KM_OK && message_size > 100 + KM_GRPC_PREFIX_BYTES)
        km_panic("a message over the limit passed");
    int64_t timeout_us = 0;
    if (km_grpc_timeout_parse(input, &timeout_us).code == KM_OK && timeout_us < 0)
        km_panic("a timeout is negative");
    km_grpc_is_content_type(input);
    KM_AUTO(km_buffer) text = {0};
    km_grpc_put_status_text(&text, input);
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            km_panic("a status text is not printable");
    return 0;
}
