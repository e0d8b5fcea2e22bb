#include "client/kmsctl/offline/backup/logins.h"

#include "store/issuers.h"
#include "store/role_secrets.h"

km_status km_backup_write_issuers(km_store *store, km_archive_writer *archive) {
    KM_AUTO(km_arena) arena = {0};
    const char **names;
    size_t count;
    KM_TRY(km_store_list_issuer_names(store, &arena, &names, &count));
    for (size_t i = 0; i < count; i++) {
        km_stored_issuer stored;
        KM_TRY(km_store_read_issuer(store, names[i], &arena, &stored));
        Pb__BackupRecord record = PB__BACKUP_RECORD__INIT;
        record.body_case = PB__BACKUP_RECORD__BODY_ISSUER;
        record.issuer = stored.issuer;
        KM_TRY(km_archive_write(archive, &record));
    }
    return KM_SUCCESS;
}

km_status km_backup_write_role_secrets(km_store *store, const char *namespace, const char *role,
                                       km_archive_writer *archive) {
    KM_AUTO(km_arena) arena = {0};
    km_stored_role_secret *secrets;
    size_t count;
    KM_TRY(km_store_list_role_secrets(store, namespace, role, &arena, &secrets, &count));
    for (size_t i = 0; i < count; i++) {
        if (!secrets[i].secret)
            return km_fail(KM_DATA_LOSS,
                           "the secret %.64s of the role '%.64s' fails authentication; revoke it, then back up again",
                           secrets[i].accessor, role);
        Pb__BackupRoleSecret saved = PB__BACKUP_ROLE_SECRET__INIT;
        saved.namespace_ = namespace;
        saved.hash = km_pb_bytes(secrets[i].hash);
        saved.secret = secrets[i].secret;
        Pb__BackupRecord record = PB__BACKUP_RECORD__INIT;
        record.body_case = PB__BACKUP_RECORD__BODY_ROLE_SECRET;
        record.role_secret = &saved;
        KM_TRY(km_archive_write(archive, &record));
    }
    return KM_SUCCESS;
}
