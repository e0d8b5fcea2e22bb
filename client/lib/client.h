// What a km_client holds.
#pragma once

#include "client/lib/token_keeper.h"

struct km_client {
    km_channel *channel;
    km_token_keeper *token_keeper;
    uint32_t timeout_ms; // For each call.
};
