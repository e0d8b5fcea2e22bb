// Shows that a key in Keymill is the key in Vault: what one makes with it, the other must accept.
#pragma once

#include <keymill.h>

#include "client/kmsctl/migrate/source_key.h"

// Tries every use of every version with which Vault still encrypts and signs. *checked counts the versions that passed.
KM_RESULT km_cross_check(km_client *client, const km_source_key *key, uint32_t *checked);
