// What the offline commands work with: the database and root keys together, which no server ever has.
#pragma once

#include "client/kmsctl/cli/command.h"
#include "store/cluster.h"
#include "worker/keyring/keyring.h"

enum { KM_MAX_OFFLINE_ROOT_KEYS = 16 };

// Declare it as KM_AUTO(km_offline) offline = {0}.
typedef struct {
    km_arena arena;
    km_store *store;
    km_root_key *roots[KM_MAX_OFFLINE_ROOT_KEYS];
    size_t root_count;
    // Set by km_offline_unlock, which also gives the store its keys.
    km_cluster_record cluster;
    km_keyring *keyring;
    km_store_keys keys;
    const Pb__SealedWrappingKey **damaged_rows; // Those that their root key was given for, and does not unseal.
    size_t damaged_row_count;
} km_offline;

// All the steps below, with the options of KM_CLI_OFFLINE and the database's cluster. It never migrates.
// It ends with km_offline_note_damage.
KM_RESULT km_offline_open(km_cli *cli, km_offline *offline);

// Opens the store, whose statements may then take long, and migrates the schema.
KM_RESULT km_offline_connect(km_offline *offline, const char *database_url);
// The same, but it refuses a schema that it would have to change.
KM_RESULT km_offline_connect_as_is(km_offline *offline, const char *database_url);
// `locations` ends with NULL.
KM_RESULT km_offline_open_roots(km_offline *offline, const char *const *locations);
// Unseals every wrapping key that one of the root keys has a row for, and unwraps the store's keys. The record is the
// database's, or a backup's, and must outlive `offline`. KM_PRECONDITION if no root key is that cluster's.
// It passes over a damaged row, provided that the others open the current wrapping key and the store's keys.
KM_RESULT km_offline_unlock(km_offline *offline, const km_cluster_record *cluster);
// Loads the database's cluster and unlocks it. In a transaction, this gives the wrapping keys that it will see.
KM_RESULT km_offline_reload(km_offline *offline);
// The open root key with that id, or NULL.
km_root_key *km_offline_find_root(const km_offline *offline, km_span id);
// Whether every wrapping key has a row for that root key, and none of those is known to be damaged.
bool km_offline_opens_with(const km_offline *offline, km_span root_key_id);
// KM_DATA_LOSS, with the ids of a damaged row and the remedy.
KM_RESULT km_damaged_row_status(const Pb__SealedWrappingKey *row);
// The same for the first damaged row that the last unlocking found, if any.
KM_RESULT km_offline_damage(const km_offline *offline);
// Sets cli->damage to that.
void km_offline_note_damage(km_cli *cli, const km_offline *offline);

// The last step of unlocking, for a cluster and keyring that were made in memory.
KM_RESULT km_offline_take_store_keys(km_offline *offline);
// Unwraps the row-MAC and audit keys of a record, and leaves the store's as they are.
KM_RESULT km_offline_unwrap_store_keys(km_offline *offline, const km_cluster_record *cluster, km_store_keys *out);

// Seals a wrapping key of the keyring under a root key, and writes that row in the open change.
KM_RESULT km_offline_put_sealed(km_offline *offline, km_span wrapping_key_id, km_root_key *root);
// Adds an audit record to the open change, in the default namespace and in the name of the system's user.
KM_RESULT km_offline_audit(km_offline *offline, const char *operation, const char *subject, const char *detail);
void km_offline_free(km_offline *offline);
