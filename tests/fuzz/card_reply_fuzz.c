// Bytes from a card: through the SLIP decoder, and each message through the parser of every function's reply.
#include <stdlib.h>

#include "worker/drivers/cryptech/reply.h"
#include "worker/drivers/cryptech/slip.h"

static void parse(km_span message) {
    for (uint32_t function = 0; function < KM_CARD_FUNCTIONS; function++) {
        km_card_reply reply;
        if (!km_card_function_name(function) || km_card_reply_parse(function, message, &reply).code != KM_OK)
            continue;
        if ((km_card_code_status(reply.code, "a call").code == KM_OK) != (reply.code == KM_CARD_OK))
            abort();
        for (const km_span *item = reply.items; item < reply.items + reply.count; item++)
            if (item->len > 0 && (item->data < message.data || item->data + item->len > message.data + message.len))
                abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse((km_span){data, size}); // Directly too: in the decoder's buffer, a read past the end would go unseen.
    KM_AUTO(km_slip_decoder) decoder = {0};
    for (km_span rest = {data, size}; km_slip_take(&decoder, &rest);) {
        if (decoder.message.len == 0 || decoder.message.len > KM_CARD_MAX_MESSAGE_BYTES)
            abort();
        parse(km_buffer_span(&decoder.message));
    }
    return 0;
}
