// Logging in to a token without ever locking it: a PIN that a token has refused is never sent to it again by this
// process, and a token's last try is left to a person.
#pragma once

#include "worker/drivers/pkcs11/module.h"

// Reads the file at each login, so a corrected PIN needs no restart. KM_UNAUTHENTICATED for a PIN that is refused.
// A token that takes no login is sent none, and clears *has_login. Only then may `pin_file` be NULL.
KM_RESULT km_p11_login(CK_FUNCTION_LIST *calls, CK_SLOT_ID slot, CK_SESSION_HANDLE session, const char *pin_file,
                       bool *has_login);
// Whether the user is logged in, which all of a process's sessions with a token share.
KM_RESULT km_p11_is_logged_in(CK_FUNCTION_LIST *calls, CK_SESSION_HANDLE session, bool *out);
