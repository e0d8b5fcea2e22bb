// The cluster's identity, root keys, wrapping keys and own keys. Functions that write need an open change.
#pragma once

#include "store/transaction.h"

typedef struct {
    uint8_t id[KM_ID_BYTES];
    const char *kind; // "file", "pkcs11" or "recovery".
    int64_t create_time;
} km_root_key_record;

KM_RESULT km_store_has_cluster(km_store *store, bool *out);
// Makes the cluster's row, or changes which wrapping key is current. KM_EXISTS if the row has another cluster's id.
KM_RESULT km_store_put_cluster(km_store *store, const uint8_t id[KM_ID_BYTES],
                               const uint8_t current_wrapping_key_id[KM_ID_BYTES]);
// Leaves a root key that is known as it is.
KM_RESULT km_store_put_root_key(km_store *store, const uint8_t id[KM_ID_BYTES], const char *kind);
// Takes the wrapping keys' rows under that root key with it.
KM_RESULT km_store_delete_root_key(km_store *store, const uint8_t id[KM_ID_BYTES]);
KM_RESULT km_store_list_root_keys(km_store *store, km_arena *arena, km_root_key_record **out, size_t *count);
// Its root key must be known.
KM_RESULT km_store_put_wrapping_key(km_store *store, const Pb__SealedWrappingKey *key);
// The version's type says which of the cluster's own keys it is. Only the import key has a public key.
KM_RESULT km_store_put_cluster_key(km_store *store, const Pb__WrappedVersion *version, const char *public_key_pem);
// Unlike km_store_load_cluster, it checks the row's MAC, which is all that vouches for the public key.
KM_RESULT km_store_find_cluster_key(km_store *store, const char *type, km_arena *arena, Pb__WrappedVersion **version,
                                    const char **public_key_pem);
