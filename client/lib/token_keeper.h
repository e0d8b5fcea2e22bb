// Keeps a client's token valid: logs in, renews, and reads the token's file again. It never revokes a token, which a
// forked process may still be using.
#pragma once

#include "client/lib/channel.h"

typedef struct km_token_keeper km_token_keeper;

// Copies what it needs of the config: token_file, role, jwt_file and renew_token.
KM_RESULT km_token_keeper_new(const km_client_config *config, km_token_keeper **out);
// A channel's `keep_token`, whose context is the keeper.
void km_token_keeper_run(km_channel *channel, void *context);
// The channel must have been freed.
void km_token_keeper_free(km_token_keeper **keeper);
// Reads a token's file, and checks its size.
KM_RESULT km_token_file_read(const char *path, km_secret *out);
