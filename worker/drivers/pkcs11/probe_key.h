// An AES key with which to test a token. These run inside km_p11_run.
#pragma once

#include "worker/drivers/pkcs11/objects.h"

// Start with {.session = ...}.
typedef struct {
    km_p11_session *session;
    CK_OBJECT_HANDLE handle;
    bool is_ours;
} km_p11_probe_key;

// Makes a session object, or failing that a token object. If the user may make no keys, it borrows one that is there,
// so nothing that it encrypts may leave the process. KM_UNSUPPORTED if there is none.
KM_RESULT km_p11_probe_key_open(km_p11_probe_key *key);
// Destroys the key, unless it is borrowed.
void km_p11_probe_key_free(km_p11_probe_key *key);

// For the loop around one call of a probe, whose verdict lasts and so should not rest on a busy moment. If the call
// failed and the token may be busy, this pauses and gives true, for about half a second in all. Start *tries at 0.
bool km_p11_probe_again(const km_p11_session *session, km_status status, unsigned *tries);
