// A worker's place in its cluster: its root keys, and the wrapping keys that they unseal from each Welcome.
// Any thread may call.
#pragma once

#include "worker/keyring/keyring.h"

enum { KM_MAX_ROOT_KEYS = 8 };

typedef struct km_membership km_membership;

// `locations` ends with NULL. Fails as km_root_key_open does.
KM_RESULT km_membership_open(const char *const *locations, km_membership **out);
void km_membership_free(km_membership **membership);

// Ends with NULL.
km_root_key *const *km_membership_root_keys(const km_membership *membership);
// NULL until a first Welcome has been accepted; the same ever after.
km_keyring *km_membership_keyring(km_membership *membership);
// Fills in the ids of the cluster and the root keys.
void km_membership_describe(km_membership *membership, km_arena *arena, Pb__Hello *hello);
// Unseals the wrapping keys, and answers in the arena. KM_DATA_LOSS means that the root keys are not this cluster's.
KM_RESULT km_membership_accept(km_membership *membership, const Pb__Welcome *welcome, km_arena *arena, Pb__Ready *out);
