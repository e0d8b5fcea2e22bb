// Keys and their versions. Results live in the caller's arena. Functions that write need an open change.
#pragma once

#include "store/row_batch.h"
#include "store/transaction.h"

typedef struct {
    const char *namespace;
    Pb__Key *key;
    Pb__WrappedVersion **versions; // In the order of key->versions. A listing leaves both out.
    int64_t revision;              // Of the last write.
    uint32_t version_count;        // Shows a version's row that was dropped, or put back after a trim.
    uint32_t next_version;         // Numbers are never used again, so a restore raises this past the latest.
    int64_t latest_time;           // When the latest version was made.
    int64_t promote_time;          // When it becomes primary. 0 if it is.
    bool was_disabled;             // For a deleted key: the state that it comes back in.
} km_stored_key;

// These three give the versions too, or KM_NOT_FOUND.
KM_RESULT km_store_read_key(km_store *store, const char *namespace, const char *name, km_arena *arena,
                            km_stored_key *out);
KM_RESULT km_store_read_key_by_id(km_store *store, const char *id, km_arena *arena, km_stored_key *out);
// Of the deleted keys of that name, the one with that id, or with an empty id the one deleted last.
KM_RESULT km_store_read_deleted_key(km_store *store, const char *namespace, const char *name, const char *id,
                                    km_arena *arena, km_stored_key *out);

typedef struct {
    const char *namespace, *prefix;
    const char *after_name, *after_id; // Empty starts at the first.
    bool deleted;                      // Deleted and destroyed keys instead of the others.
    size_t limit;
} km_key_query;

// In the order of name, then id.
KM_RESULT km_store_list_keys(km_store *store, const km_key_query *query, km_arena *arena, km_stored_key **out,
                             size_t *count);
// KM_NOT_FOUND if there is no such namespace, and KM_EXISTS if the name is taken there.
KM_RESULT km_store_check_key_name_free(km_store *store, const char *namespace, const char *name);
// Makes or replaces the key's own row. A name that is taken gives KM_EXISTS.
KM_RESULT km_store_put_key(km_store *store, const km_stored_key *stored);
// When the key's period asks for a rotation, or 0 if it never does.
int64_t km_stored_key_rotation_time(const km_stored_key *stored);

// Makes or replaces one version's row. It never lowers the count of encryptions. Put the key in the same change.
KM_RESULT km_store_put_version(km_store *store, const char *key_id, const Pb__KeyVersion *version,
                               const Pb__WrappedVersion *wrapped);
// The same for a version that the database does not have yet, as one of many.
KM_RESULT km_store_batch_version(km_row_batch *batch, const char *key_id, const Pb__KeyVersion *version,
                                 const Pb__WrappedVersion *wrapped);
// Fills stored->versions and key->versions, and checks that they are those that the key's row names.
KM_RESULT km_store_load_versions(km_store *store, km_arena *arena, km_stored_key *stored);
// Destroys the versions below that number, in the database and in *stored, and queues those on cards for removal.
// Put the key in the same change.
KM_RESULT km_store_drop_versions(km_store *store, km_stored_key *stored, uint64_t below);
