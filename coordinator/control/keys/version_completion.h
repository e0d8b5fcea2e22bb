// Gives a version that is only a public key its private key. A version never changes, so this puts another in its
// place: one with a new id, and the same number, creation time, public key and HMAC key.
#pragma once

#include "coordinator/control/keys/key_version.h"

// Whether `imported` has the private key that the key's latest version lacks.
KM_RESULT km_version_completes_latest(km_handler_context *context, const Pb__Key *key, const km_new_version *imported,
                                      bool *out);
// Imports request->wrapped_key as the private key of that version, commits, and fills the response.
KM_RESULT km_version_add_private_key(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                     km_stored_key *stored, uint32_t number, Pb__ImportKeyVersionResponse *response);
