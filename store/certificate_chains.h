// The certificate chains of key versions. They have a table of their own, so that only those who show or save a key
// read them, and the caches and changes of keys do not. A chain stays in place while its version is trimmed.
#pragma once

#include "store/keys.h"

// Of one key's chains together, those of trimmed versions included. It keeps a key's description within a reply.
enum { KM_MAX_KEY_CHAIN_BYTES = 2 << 20 };

// Makes or replaces a version's chain, in the open change.
KM_RESULT km_store_put_certificate_chain(km_store *store, const char *key_id, uint32_t number, const char *pem);
// The same, but a chain that the version has already stays: it may have been renewed since the backup.
KM_RESULT km_store_restore_certificate_chain(km_store *store, const char *key_id, uint32_t number, const char *pem);
// KM_PRECONDITION if the key's chains would be over their limit with this one in that version's place.
KM_RESULT km_store_check_room_for_chain(km_store *store, const Pb__Key *key, uint32_t number, const char *pem);
// KM_PRECONDITION if that version has none.
KM_RESULT km_store_remove_certificate_chain(km_store *store, const Pb__Key *key, uint32_t number);
// Removes the chains of the key's versions that have been destroyed.
KM_RESULT km_store_remove_unused_chains(km_store *store, const char *key_id);
// Sets certificate_chain_pem in key->versions, and in `trimmed` unless that is NULL.
KM_RESULT km_store_load_certificate_chains(km_store *store, Pb__Key *key, const km_version_list *trimmed,
                                           km_arena *arena);
// The same for several keys, with one statement, and not for their trimmed versions.
KM_RESULT km_store_load_certificate_chains_of_keys(km_store *store, km_stored_key *const *keys, size_t count,
                                                   km_arena *arena);
// Bounds what that reads: how many of the keys, from the first, it takes for their chains to reach max_bytes.
KM_RESULT km_store_count_keys_within_chain_bytes(km_store *store, km_stored_key *const *keys, size_t count,
                                                 size_t max_bytes, size_t *out);
