// SLIP (RFC 1055): how the card's messages are marked off in a stream of bytes. There is no checksum.
#pragma once

#include "common/base/buffer.h"

void km_slip_encode(km_span message, km_buffer *out);

// Start with {0}.
typedef struct {
    km_buffer message;
    bool too_long; // The message passed KM_CARD_MAX_MESSAGE_BYTES, and the excess was dropped.
    bool escaped, complete;
} km_slip_decoder;

// Consumes *in up to the end of the next message that is not empty. If it returns true, that message is in the
// decoder until the next call.
bool km_slip_take(km_slip_decoder *decoder, km_span *in);
void km_slip_decoder_free(km_slip_decoder *decoder);
