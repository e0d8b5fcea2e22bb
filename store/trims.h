// Trimmed versions, which wait in a table of their own for their destruction. Key.trims, which the key's MAC covers,
// says which they are. Functions that write need an open change, and the key must be put in the same one.
#pragma once

#include "store/keys.h"

// For a query in store/: the id of a key that has trimmed versions to destroy and meets the condition.
#define KM_KEY_WITH_DUE_TRIM(condition)                                                               \
    "SELECT key_id FROM trimmed_versions WHERE destroy_time <= " KM_SQL_NOW " AND (SELECT " condition \
    " FROM keys WHERE keys.id = key_id) ORDER BY destroy_time LIMIT 1"

// How many versions wait in all of the key's trims.
uint64_t km_key_trimmed_count(const Pb__Key *key);
// The trim that holds that version, or NULL.
const Pb__KeyTrim *km_key_find_trim(const Pb__Key *key, uint32_t number);

// Fills stored->trimmed, and checks that those are the versions that the key's trims name.
KM_RESULT km_store_load_trimmed_versions(km_store *store, km_arena *arena, km_stored_key *stored);
// Makes or replaces the row of a version that one of the key's trims holds. It never lowers the count of encryptions.
KM_RESULT km_store_put_trimmed_version(km_store *store, const Pb__Key *key, const Pb__KeyVersion *version,
                                       const Pb__WrappedVersion *wrapped);

// Makes a trim of the versions below that number, if there are any, and raises the key's minimum available version.
KM_RESULT km_store_trim(km_store *store, km_stored_key *stored, uint32_t below, int64_t destroy_time, km_arena *arena);
// Brings back the trimmed versions from that number on, and lowers the key's minimum available version.
KM_RESULT km_store_untrim(km_store *store, km_stored_key *stored, uint32_t from, km_arena *arena, uint32_t *count);
// Destroys the versions of key->trims[index], queues those on HSMs for removal, and takes the trim off the key.
KM_RESULT km_store_destroy_trim(km_store *store, Pb__Key *key, size_t index);
// Moves the rows back unchecked. It is for a restore, when the key's own row is lost and its trims with it.
KM_RESULT km_store_move_back_trimmed_rows(km_store *store, const char *key_id, uint32_t from);
