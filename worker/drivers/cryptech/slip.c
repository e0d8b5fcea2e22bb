#include "worker/drivers/cryptech/slip.h"

#include "worker/drivers/cryptech/protocol.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

void km_slip_encode(km_span message, km_buffer *out) {
    km_buffer_append_byte(out, END);
    for (size_t i = 0; i < message.len; i++) {
        uint8_t byte = message.data[i];
        if (byte == END || byte == ESCAPE) {
            km_buffer_append_byte(out, ESCAPE);
            byte = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
        }
        km_buffer_append_byte(out, byte);
    }
    km_buffer_append_byte(out, END);
}

static void keep(km_slip_decoder *decoder, uint8_t byte) {
    if (decoder->escaped && byte == ESCAPED_END)
        byte = END;
    else if (decoder->escaped && byte == ESCAPED_ESCAPE)
        byte = ESCAPE;

    if (decoder->message.len < KM_CARD_MAX_MESSAGE_BYTES)
        km_buffer_append_byte(&decoder->message, byte);
    else
        decoder->too_long = true;
}

bool km_slip_take(km_slip_decoder *decoder, km_span *in) {
    if (decoder->complete) {
        km_buffer_truncate(&decoder->message, 0);
        decoder->complete = decoder->too_long = false;
    }
    while (in->len > 0 && !decoder->complete) {
        uint8_t byte = in->data[0];
        *in = km_span_from(*in, 1);
        if (byte == END)
            decoder->complete = decoder->message.len > 0;
        else if (byte != ESCAPE)
            keep(decoder, byte);
        decoder->escaped = byte == ESCAPE;
    }
    return decoder->complete;
}

void km_slip_decoder_free(km_slip_decoder *decoder) {
    km_buffer_free(&decoder->message);
    *decoder = (km_slip_decoder){0};
}
