// Keeps the table "key_attributes" in step with the keys' records. Its rows have no MAC: they are derived, and whoever
// reads one checks it against the record.
#pragma once

#include "store/keys.h"

// What km_store_require_upgrade is told when a key gets its first attribute.
#define KM_ATTRIBUTES_FEATURE "objects or attributes"

// For keys.c, in the change that writes the key's row. It refuses a Name that is taken.
KM_RESULT km_store_index_key(km_store *store, const km_stored_key *stored, km_object_fault *fault);
// For a key that has no rows yet. It checks no Name.
KM_RESULT km_store_batch_key_index(km_row_batch *batch, const km_stored_key *stored);

// Whether the index has exactly the rows that the key's record calls for.
KM_RESULT km_store_check_key_index(km_store *store, const km_stored_key *stored, bool *sound);
// Makes it so, in the open change.
KM_RESULT km_store_repair_key_index(km_store *store, const km_stored_key *stored);
// The rows that belong to no key. With `drop` they are deleted, in the open change.
KM_RESULT km_store_count_stray_index_rows(km_store *store, bool drop, int64_t *count);
