// Parses the card's replies. The card is not trusted to answer sensibly: anything but the exact shape is refused.
#pragma once

#include "common/base/span.h"
#include "worker/drivers/cryptech/protocol.h"

enum { KM_CARD_MAX_REPLY_ITEMS = 64 };

// Spans borrow from the message.
typedef struct {
    uint32_t code;   // A km_card_code. Unless it is 0, there are no results.
    uint32_t number; // A version, a key handle or the state of a search.
    size_t count;
    km_span items[KM_CARD_MAX_REPLY_ITEMS];  // Its byte strings, in order.
    uint32_t types[KM_CARD_MAX_REPLY_ITEMS]; // Their types, where they are attributes.
} km_card_reply;

// Fails, with KM_UNAVAILABLE, only if the message is no reply to that function. It does not look at the client's
// number, which cryptech_muxd overwrites.
KM_RESULT km_card_reply_parse(km_card_function function, km_span message, km_card_reply *out);
// libhal's name for a function, or NULL for one that the driver never calls.
const char *km_card_function_name(uint32_t function);
