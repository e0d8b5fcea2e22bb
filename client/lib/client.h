// What a km_client holds, and what Keymill's own programs need beyond the public functions.
#pragma once

#include "client/lib/token_keeper.h"

struct km_client {
    km_channel *channel;
    km_token_keeper *token_keeper;
    uint32_t timeout_ms; // For each call.
};

// Fills the config in from the environment, as opening a client does, and clears the credentials that do not count.
KM_RESULT km_client_config_complete(km_client_config *config);
// The part of that which fills in jwt_file and an AppRole's ids.
KM_RESULT km_client_config_complete_proof(km_client_config *config);
// As km_client_open_with. The observer may be NULL, and must outlast the client.
KM_RESULT km_client_open_observed(const km_client_config *config, const km_login_observer *observer, km_client **out);
