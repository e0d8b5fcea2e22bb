// Shamir's secret sharing of a root key's bytes, by libgfshare.
#pragma once

#include "client/kmsctl/offline/root_keys/share.h"

// Fills `threshold` of `count` shares, in the array `out`, under a new split id.
KM_RESULT km_shamir_split(km_span key, unsigned threshold, unsigned count, km_share *out);
// The shares must be of one split, with different numbers, and at least its threshold. KM_DATA_LOSS if the result is
// not the key that they name. Every share that is given counts, so one false share among enough true ones fails too.
KM_RESULT km_shamir_combine(const km_share *const *shares, size_t count, km_secret *key);
