// Backing a cluster up, and bringing it back.
#pragma once

#include "client/kmsctl/offline/backup/archive.h"
#include "client/kmsctl/offline/offline.h"
#include "store/keys.h"

typedef struct {
    uint64_t keys, versions, policies, roles, tokens, audit_records;
} km_backup_counts;

// Writes one snapshot of the database. A row that fails authentication, or a version that does not unwrap, fails it.
KM_RESULT km_backup_write(km_offline *database, km_output *output, km_backup_counts *counts);

// A backup that is being read. Start with {0}.
typedef struct {
    km_input input;
    km_archive_reader reader;
    km_offline offline; // Unlocked with the backup's own wrapping keys. It has no store.
    Pb__BackupHeader *header;
} km_backup;

// Authenticates the header with any of the root keys that the cluster had when the backup was made.
KM_RESULT km_backup_open(const char *path, const char *const *root_keys, km_backup *backup);
void km_backup_free(km_backup *backup);

// `key` is set, with its versions, for the record of a key. Both last until the handler returns.
typedef KM_RESULT km_backup_record_handler(void *context, const Pb__BackupRecord *record, km_stored_key *key,
                                           km_arena *arena);
// Reads to the end, and checks that every version unwraps. The handler may be NULL.
KM_RESULT km_backup_read(km_backup *backup, km_backup_record_handler *handle, void *context, km_backup_counts *counts);

// For the use of keys between the backup and the loss, of which the backup knows nothing.
typedef struct {
    uint64_t encryptions;
    uint32_t versions;
} km_restore_margins;

typedef struct {
    bool whole_cluster; // The database was empty. Otherwise it only got the keys and versions that it lacked.
    km_backup_counts read;
    uint64_t keys_written, versions_written;
} km_restore_result;

// In one transaction. `database` is connected and has its root keys open.
KM_RESULT km_restore(km_backup *backup, km_offline *database, km_restore_margins margins, km_restore_result *out);

// Fails, naming the key and the version, unless each of its versions unwraps.
KM_RESULT km_check_versions_unwrap(km_keyring *keyring, const km_stored_key *stored);
