// Keeps a client's token valid, on a thread of its own: logs in, renews, and reads the token's file again.
#pragma once

#include "client/lib/channel.h"

typedef struct km_token_keeper km_token_keeper;

// Copies what it needs of the config: token_file, role, jwt_file and renew_token.
KM_RESULT km_token_keeper_start(km_channel *channel, const km_client_config *config, km_token_keeper **out);
// The channel must have been stopped.
void km_token_keeper_free(km_token_keeper **keeper);
// Reads a token's file, and checks its size.
KM_RESULT km_token_file_read(const char *path, km_secret *out);
