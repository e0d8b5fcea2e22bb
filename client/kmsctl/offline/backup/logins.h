// Issuers and the secrets of AppRoles in a backup.
#pragma once

#include "client/kmsctl/offline/backup/archive.h"
#include "store/store.h"

// The keys that were fetched from an issuer are left out: by the time of a restore it may have withdrawn them.
KM_RESULT km_backup_write_issuers(km_store *store, km_archive_writer *archive);
KM_RESULT km_backup_write_role_secrets(km_store *store, const char *namespace, const char *role,
                                       km_archive_writer *archive);
