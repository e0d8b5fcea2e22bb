#include "common/net/grpc/grpc_wire.h"

#include <strings.h>

enum { MAX_TIMEOUT_DIGITS = 8 };

km_status km_grpc_message_size(km_span input, size_t max_bytes, size_t *out) {
    *out = 0;
    if (input.len < KM_GRPC_PREFIX_BYTES)
        return KM_SUCCESS;
    if (input.data[0] == 1)
        return km_fail(KM_UNSUPPORTED, "compressed messages are not supported; turn the client's compression off");
    if (input.data[0] != 0)
        return km_fail(KM_INTERNAL, "a message starts with the flag %u, which gRPC does not have", input.data[0]);
    km_span rest = km_span_from(input, 1);
    uint32_t len = 0;
    KM_TRY(km_span_take_u32(&rest, "message length", &len));
    if (len > max_bytes)
        return km_fail(KM_BUSY, "a message of %u bytes is over the limit of %zu", len, max_bytes);
    *out = KM_GRPC_PREFIX_BYTES + (size_t)len;
    return KM_SUCCESS;
}

void km_grpc_put_message(km_buffer *out, km_span message) {
    km_buffer_reserve(out, KM_GRPC_PREFIX_BYTES + message.len);
    km_buffer_append_byte(out, 0);
    km_buffer_append_sized(out, message);
}

km_status km_grpc_timeout_parse(km_span text, int64_t *out_us) {
    static const struct {
        uint8_t symbol;
        int64_t multiplier, divisor;
    } units[] = {
        {.symbol = 'H', .multiplier = 3600000000, .divisor = 1}, {.symbol = 'M', .multiplier = 60000000, .divisor = 1},
        {.symbol = 'S', .multiplier = 1000000, .divisor = 1},    {.symbol = 'm', .multiplier = 1000, .divisor = 1},
        {.symbol = 'u', .multiplier = 1, .divisor = 1},          {.symbol = 'n', .multiplier = 1, .divisor = 1000},
    };
    uint64_t count = 0;
    if (text.len >= 2 && text.len <= MAX_TIMEOUT_DIGITS + 1 &&
        km_span_to_u64((km_span){text.data, text.len - 1}, &count))
        for (size_t i = 0; i < KM_COUNT(units); i++)
            if (units[i].symbol == text.data[text.len - 1]) {
                *out_us = ((int64_t)count * units[i].multiplier + units[i].divisor - 1) / units[i].divisor;
                return KM_SUCCESS;
            }
    return km_fail(KM_INVALID, "grpc-timeout must be up to 8 digits and one of H, M, S, m, u and n");
}

bool km_grpc_is_content_type(km_span text) {
    char type[sizeof "application/grpc+proto"];
    return km_span_to_text(km_span_trim(km_span_split(&text, ';')), type, sizeof type) &&
           (strcasecmp(type, "application/grpc") == 0 || strcasecmp(type, "application/grpc+proto") == 0);
}

void km_grpc_put_status_text(km_buffer *out, km_span text) {
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        // HTTP/2 forbids a space at either end of a header's value.
        bool inner_space = byte == ' ' && i > 0 && i + 1 < text.len;
        if (inner_space || (byte > ' ' && byte <= '~' && byte != '%'))
            km_buffer_append_byte(out, byte);
        else
            km_buffer_printf(out, "%%%02X", byte);
    }
}
