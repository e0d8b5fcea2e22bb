#include "worker/drivers/cryptech/xdr.h"

static size_t padding(size_t len) {
    return (4 - len % 4) % 4;
}

void km_xdr_put_bytes(km_buffer *out, km_span bytes) {
    km_buffer_append_sized(out, bytes);
    for (size_t i = 0; i < padding(bytes.len); i++)
        km_buffer_append_byte(out, 0);
}

static bool taken(km_xdr *in, km_status status) {
    if (status.code != KM_OK)
        *in = (km_xdr){.cut_short = true};
    return status.code == KM_OK;
}

uint32_t km_xdr_number(km_xdr *in) {
    uint32_t number = 0;
    return taken(in, km_span_take_u32(&in->rest, "number", &number)) ? number : 0;
}

km_span km_xdr_body(km_xdr *in, uint32_t len) {
    km_span bytes = {0}, pad = {0};
    bool whole = taken(in, km_span_take(&in->rest, len, "string", &bytes)) &&
                 taken(in, km_span_take(&in->rest, padding(len), "padding", &pad));
    return whole ? bytes : (km_span){0};
}

km_span km_xdr_bytes(km_xdr *in) {
    return km_xdr_body(in, km_xdr_number(in));
}
