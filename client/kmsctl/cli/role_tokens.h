// Revokes the tokens that a command logged in for under KEYMILL_ROLE: when it ends, and when SIGINT, SIGTERM or SIGHUP
// ends it. A process has one set of these.
#pragma once

#include "client/lib/client.h"

// Opens a client whose logins are noted. The config's strings must last until km_role_tokens_revoke.
KM_RESULT km_role_tokens_open_client(const km_client_config *config, km_client **out);
// After it the client cannot log in again. A failure is only reported. It does nothing if no client was opened.
void km_role_tokens_revoke(void);
// Fails once a signal has come. The process lives on to revoke its tokens, but the command must do no more.
KM_RESULT km_role_tokens_check_not_interrupted(void);

// Revokes one token over a connection of its own. One that has ended already counts as revoked.
KM_RESULT km_revoke_own_token(km_client_config config, const char *token);
