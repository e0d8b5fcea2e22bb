// Keeps a client's token valid: logs in, renews, and reads the token's file again. It never revokes a token, which a
// forked process may still be using.
#pragma once

#include "client/lib/channel.h"
#include "common/formats/protobuf.h"

typedef struct km_token_keeper km_token_keeper;

// For a program that revokes its tokens itself. Both run on the keeper's thread.
typedef struct {
    KM_RESULT (*before)(void);                        // A failure prevents the login.
    void (*after)(const Pb__LoginResponse *response); // NULL if the login failed.
} km_login_observer;

// Copies what it needs of the config: token_file, renew_token and the fields for a login. The observer may be NULL.
KM_RESULT km_token_keeper_new(const km_client_config *config, const km_login_observer *observer, km_token_keeper **out);
// A channel's `keep_token`, whose context is the keeper.
void km_token_keeper_run(km_channel *channel, void *context);
// The channel must have been freed.
void km_token_keeper_free(km_token_keeper **keeper);
// Reads a token's file, and checks its size.
KM_RESULT km_token_file_read(const char *path, km_secret *out);
