// What only a restore and a change of wrapping key need. All of it runs in an open change.
#pragma once

#include "store/keys.h"

// Puts back a record, and the chain's end, with the MACs that they had.
KM_RESULT km_store_restore_audit_record(km_row_batch *batch, const Pb__AuditRecord *record);
KM_RESULT km_store_restore_audit_head(km_store *store, uint64_t sequence, km_span mac);

// Whatever is left of a key that may be damaged.
typedef struct {
    km_stored_key stored; // .key is NULL if its row is missing or fails authentication.
    bool whole;           // It passes every check.
    // The rows that pass authentication, oldest first.
    km_version_list available, trimmed;
} km_key_remains;

KM_RESULT km_store_read_key_remains(km_store *store, const char *id, km_arena *arena, km_key_remains *out);
// Deletes the row of a trimmed version that is only a public key. Put the version with its private key in its place.
KM_RESULT km_store_drop_trimmed_public_key(km_store *store, const Pb__WrappedVersion *public_only);

// The ids of up to `limit` keys after that id which have a version under another wrapping key.
KM_RESULT km_store_list_keys_to_rewrap(km_store *store, km_span wrapping_key_id, const char *after_id, size_t limit,
                                       km_arena *arena, const char ***ids, size_t *count);
// Deletes the wrapping keys that are not current and wrap nothing; none while a damaged record hides which one it
// is under. *kept counts the other ones that stay.
KM_RESULT km_store_drop_unused_wrapping_keys(km_store *store, int64_t *kept);
// KM_ABORTED if the version's wrapping key was dropped while a worker made it: stored, it could never be unwrapped.
KM_RESULT km_store_check_wrapping_key(km_store *store, const Pb__WrappedVersion *version);
