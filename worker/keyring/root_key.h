// A root key: a file, or an AES key in a PKCS#11 token. All it does is seal wrapping keys. A recovery key is a root key
// that is kept offline. Any thread may use one.
#pragma once

#include "common/base/buffer.h"

typedef struct km_root_key km_root_key;

// A location is a path, or a URI such as "pkcs11:token=T;object=NAME?module-path=LIBRARY&pin-source=FILE".
static inline bool km_root_key_is_in_token(const char *location) {
    return km_span_starts_with(km_span_of(location), "pkcs11:");
}

// Makes a new key, durably and owner-only. KM_EXISTS if the place is taken: nothing is ever replaced.
KM_RESULT km_root_key_create(const char *location, km_root_key **out);
// KM_NOT_FOUND if there is no key there. KM_UNAUTHENTICATED if the token refuses the PIN.
KM_RESULT km_root_key_open(const char *location, km_root_key **out);
// A key like one from a file. It copies the 32 bytes.
KM_RESULT km_root_key_from_bytes(km_span key, km_root_key **out);
// Takes another reference to the same key. Each reference is ended with km_root_key_free.
km_root_key *km_root_key_retain(km_root_key *root);
void km_root_key_free(km_root_key **root);

// "file" or "pkcs11", as the table root_keys has it.
const char *km_root_key_kind(const km_root_key *root);
// Borrows the key itself, so that it can be split into shares. A token does not give it out.
KM_RESULT km_root_key_insecure_bytes(const km_root_key *root, km_span *out);

// 16 bytes that name the key and are no secret.
km_span km_root_key_id(const km_root_key *root);

// Both append to `out`. A seal authenticates the ids of the cluster, the wrapping key and the root key. It is
// opened once before it is given out.
KM_RESULT km_root_key_seal(km_root_key *root, km_span cluster_id, km_span wrapping_key_id, km_span wrapping_key,
                           km_buffer *out);
// KM_DATA_LOSS if the seal was changed or is another key's.
KM_RESULT km_root_key_unseal(km_root_key *root, km_span cluster_id, km_span wrapping_key_id, km_span sealed,
                             km_buffer *out);
