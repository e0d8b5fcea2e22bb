// One cluster's wrapping keys, unsealed, and what they do to key versions. Workers and kmsctl's offline commands both
// use it. Any thread may call it.
#pragma once

#include "common/crypto/wrap.h"
#include "worker/keyring/root_key.h"

enum { KM_MAX_WRAPPING_KEYS = 256 };

typedef struct km_keyring km_keyring;

// An empty keyring. The id has 16 bytes.
KM_RESULT km_keyring_new(km_span cluster_id, km_keyring **out);
void km_keyring_free(km_keyring **keyring);
km_span km_keyring_cluster_id(const km_keyring *keyring);

// Makes a wrapping key and makes it current. Seal it under every root key, and commit that, before wrapping with it.
KM_RESULT km_keyring_add_new(km_keyring *keyring, uint8_t id[KM_ID_BYTES]);
// Adds a stored wrapping key. The row must be this root key's. Adding one twice does no harm.
KM_RESULT km_keyring_unseal(km_keyring *keyring, km_root_key *root, km_span id, km_span sealed);
// Appends a wrapping key, sealed under this root key. Rotating a root key is sealing each one under the new key.
KM_RESULT km_keyring_seal(km_keyring *keyring, km_root_key *root, km_span id, km_buffer *out);
bool km_keyring_has(km_keyring *keyring, km_span id);
// Chooses the key that wraps from now on.
KM_RESULT km_keyring_set_current(km_keyring *keyring, km_span id);

// km_wrap under the current key, and km_unwrap under the key that the wrap names (KM_UNAVAILABLE if it is not here).
KM_RESULT km_keyring_wrap(km_keyring *keyring, const Pb__WrappedVersion *version, const km_material *material,
                          km_buffer *out);
KM_RESULT km_keyring_unwrap(km_keyring *keyring, const Pb__WrappedVersion *version, km_material *out);
// Appends a wrap of the same material under the current key.
KM_RESULT km_keyring_rewrap(km_keyring *keyring, const Pb__WrappedVersion *version, km_buffer *out);
