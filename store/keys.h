// Keys and their versions. Results live in the caller's arena. Functions that write need an open change.
#pragma once

#include "common/objects/fault.h"
#include "store/row_batch.h"
#include "store/transaction.h"

// Some of a key's versions, oldest first.
typedef struct {
    Pb__KeyVersion **versions;
    Pb__WrappedVersion **wrapped;
    size_t count;
} km_version_list;

typedef struct {
    const char *namespace;
    Pb__Key *key;
    Pb__WrappedVersion **versions; // In the order of key->versions. Both are empty if only the settings were read.
    km_version_list trimmed;       // Those that wait for their destruction, if they were read.
    int64_t revision;              // Of the last write.
    uint32_t version_count;        // Shows a version's row that was dropped, or put back after a trim.
    uint32_t next_version;         // Numbers are never used again, so a restore raises this past the latest.
    int64_t latest_time;           // When the latest version was made.
    int64_t promote_time;          // When it becomes primary. 0 if it is.
    bool was_disabled;             // For a deleted key: the state that it comes back in.
} km_stored_key;

// Those that are not trimmed.
static inline km_version_list km_stored_key_versions(const km_stored_key *stored) {
    return (km_version_list){stored->key->versions, stored->versions, stored->key->n_versions};
}

// The enabled or disabled key of that name with its versions, or KM_NOT_FOUND.
KM_RESULT km_store_read_key(km_store *store, const char *namespace, const char *name, km_arena *arena,
                            km_stored_key *out);
// A key in any state with its versions, the trimmed ones too, or KM_NOT_FOUND.
KM_RESULT km_store_read_key_by_id(km_store *store, const char *id, km_arena *arena, km_stored_key *out);

// These three read only the key's own row, so their cost does not grow with its history. Changes use them.
KM_RESULT km_store_read_key_settings(km_store *store, const char *namespace, const char *name, km_arena *arena,
                                     km_stored_key *out);
KM_RESULT km_store_read_key_settings_by_id(km_store *store, const char *id, km_arena *arena, km_stored_key *out);
// Of the deleted keys of that name, the one with that id, or with an empty id the one deleted last.
KM_RESULT km_store_read_deleted_key(km_store *store, const char *namespace, const char *name, const char *id,
                                    km_arena *arena, km_stored_key *out);
// The same for several keys, in the order of the ids. The `key` of one that is missing is NULL.
KM_RESULT km_store_read_many_key_settings(km_store *store, const char *const *ids, size_t count, km_arena *arena,
                                          km_stored_key **out);

typedef struct {
    const char *namespace, *prefix;
    const char *name_contains;         // In either case. NULL and "" are in every name.
    const char *after_name, *after_id; // Empty starts at the first.
    bool deleted;                      // Deleted and destroyed keys instead of the others.
    size_t limit;
} km_key_query;

// In the order of name, then id.
KM_RESULT km_store_list_keys(km_store *store, const km_key_query *query, km_arena *arena, km_stored_key **out,
                             size_t *count);
// KM_NOT_FOUND if there is no such namespace, and KM_EXISTS if the name is taken there.
KM_RESULT km_store_check_key_name_free(km_store *store, const char *namespace, const char *name);
// Makes or replaces the key's own row, and its entries in the index of attributes. It sets the key's creation_order if
// that is due. KM_EXISTS if its name is taken, or if another object of its scope has one of its Names.
KM_RESULT km_store_put_key(km_store *store, const km_stored_key *stored);
// The same, for a caller that must tell those two apart: the second sets *fault to KM_OBJECT_FAULT_NAME_TAKEN.
KM_RESULT km_store_put_object(km_store *store, const km_stored_key *stored, km_object_fault *fault);
// For a restore, which sees to the index, the Names and km_store_require_upgrade itself.
KM_RESULT km_store_put_key_unindexed(km_store *store, const km_stored_key *stored);
// When the key's period asks for a rotation, or 0 if it never does.
int64_t km_stored_key_rotation_time(const km_stored_key *stored);

// Makes or replaces one version's row. It never lowers the count of encryptions. Put the key in the same change.
KM_RESULT km_store_put_version(km_store *store, const char *key_id, const Pb__KeyVersion *version,
                               const Pb__WrappedVersion *wrapped);
// The same for a version that the database does not have yet, as one of many.
KM_RESULT km_store_batch_version(km_row_batch *batch, const char *key_id, const Pb__KeyVersion *version,
                                 const Pb__WrappedVersion *wrapped);
// Gives a public_only version's row a new id, so that km_store_put_version then replaces it with the version of that id
// that has the private key. KM_ABORTED if the row is gone.
KM_RESULT km_store_succeed_version(km_store *store, const Pb__WrappedVersion *public_only,
                                   const Pb__WrappedVersion *successor);
// Fills stored->versions and key->versions, and checks that they are those that the key's row names.
KM_RESULT km_store_load_versions(km_store *store, km_arena *arena, km_stored_key *stored);
// The same for several keys, with one statement. The caller bounds the sum of their version_count.
KM_RESULT km_store_load_versions_of_keys(km_store *store, km_stored_key *const *keys, size_t count, km_arena *arena);
// The key's versions from that number to its latest. Each is authentic, but this cannot tell that one is missing.
KM_RESULT km_store_read_versions(km_store *store, const Pb__Key *key, uint32_t first, km_arena *arena,
                                 km_version_list *out);
// The count of encryptions of the key's latest version.
KM_RESULT km_store_read_latest_encryptions(km_store *store, const Pb__Key *key, uint64_t *out);
// Destroys every version that is not trimmed, and queues those on HSMs for removal. Put the key in the same change.
KM_RESULT km_store_destroy_versions(km_store *store, km_stored_key *stored);
