// An AES key with which to test a token. These run inside km_p11_run.
#pragma once

#include "common/base/limits.h"
#include "worker/drivers/pkcs11/objects.h"

// Start with {.session = ...}.
typedef struct {
    km_p11_session *session;
    CK_OBJECT_HANDLE handle;
    uint8_t id[KM_ID_BYTES];
    bool is_made;
} km_p11_probe_key;

// Makes a session object, or failing that a token object.
KM_RESULT km_p11_probe_key_make(km_p11_probe_key *key);
// For a test that any caller can set off: one try, which never stores anything.
KM_RESULT km_p11_probe_key_make_quickly(km_p11_probe_key *key);
// Destroys the key, if one was made.
void km_p11_probe_key_free(km_p11_probe_key *key);

// For the loop around one call of a probe, whose verdict lasts and so should not rest on a bad moment. If the call
// failed and the token may recover, this pauses and gives true, for about half a second in all. Start *tries at 0.
bool km_p11_probe_again(const km_p11_session *session, km_status status, unsigned *tries);
