// The root keys that a command was given. Each is a file, a pkcs11: URI, or several files that hold its shares.
#pragma once

#include "client/kmsctl/offline/root_keys/share.h"
#include "worker/keyring/root_key.h"

// Appends the keys to the *count in `roots`, also those that it opened before a failure. `locations` ends with NULL.
// Each file is read once, so it may be a pipe. KM_NOT_FOUND if one is missing.
KM_RESULT km_given_root_keys_open(const char *const *locations, km_root_key **roots, size_t max_count, size_t *count);
// The same where the locations have to make exactly one key.
KM_RESULT km_given_root_key_open(const char *const *locations, km_root_key **out);
