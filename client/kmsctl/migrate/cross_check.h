// Shows that a key in Keymill is the key in Vault: what one produces with it, the other must accept.
#pragma once

#include <keymill.h>

#include "client/kmsctl/migrate/source_key.h"

// Tries every use of the versions from `first` to `last`, and stops at one that differs, with KM_DATA_LOSS. Both sides
// must still allow their use. *checked counts the versions that passed.
// `copy` is Keymill's description of the key, and may be NULL for a symmetric one.
KM_RESULT km_cross_check(km_client *client, const km_source_key *key, const Pb__Key *copy, uint32_t first,
                         uint32_t last, uint32_t *checked);
// Looks only at the versions of which `copy` has just the public key, and needs no more than that Vault shows them.
// KM_PRECONDITION if Vault has the private key of one.
KM_RESULT km_cross_check_public_keys(const km_source_key *key, const Pb__Key *copy, uint32_t first, uint32_t last);
