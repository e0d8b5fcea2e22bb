// Writes the file for 'kmsctl apply' with Vault's policies and roles, as far as they concern the keys that moved.
#pragma once

#include "client/kmsctl/migrate/access/source.h"
#include "client/kmsctl/migrate/move_key.h"

typedef struct {
    const char *path;
    const char *vault_namespace; // May be NULL.
    const char *prefix;          // Of the keys' names. May be "".
    const char *new_name;        // Of the only key. May be NULL.
    bool only_named_keys;
    bool sole_mount; // No other mount moves into this namespace.
    const char *const *chosen_issuers;
    const km_certificates *client_ca;
} km_access_options;

// It lives in the command's arena.
typedef struct {
    size_t counts[KM_STATE_KINDS];
    const km_access_note *notes;
} km_access_report;

// Refuses a prefix whose keys would fall under the policies of a shorter one. `names` are Vault's, and end with NULL.
KM_RESULT km_access_check_prefix(km_cli *cli, const char *prefix, const char *const *names);
KM_RESULT km_access_file_write(const km_migration *migration, const km_access_options *options,
                               const km_move_report *keys, size_t key_count, km_access_report *out);
