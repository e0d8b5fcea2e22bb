// Moves one key from Vault, or brings up to date the copy that an earlier run made. It never replaces a version.
#pragma once

#include <openssl/evp.h>

#include "client/kmsctl/cli/command.h"
#include "client/vault/vault_client.h"

typedef struct {
    km_cli *cli;
    km_vault *vault;
    EVP_PKEY *import_key;
    bool dry_run;
    bool lock; // New keys are not exportable.
} km_migration;

enum { KM_MAX_MOVE_WARNINGS = 6 };

// Its texts live in the command's arena.
typedef struct {
    const char *name, *keymill_name;
    const char *type, *result, *detail;
    bool failed;
    uint32_t versions, checked_versions, added_versions;
    const char *warnings[KM_MAX_MOVE_WARNINGS];
    size_t warning_count;
} km_move_report;

// Fills in the report, whatever the outcome.
KM_RESULT km_move_key(const km_migration *migration, const char *name, const char *keymill_name,
                      km_move_report *report);
