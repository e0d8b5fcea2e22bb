// From a backup's records to keys and other rows, with nothing but the file and a root key.
#include "client/kmsctl/offline/backup/backup.h"
#include "store/trims.h"
#include "worker/keyring/cluster_key.h"

static KM_RESULT check_unwrap(km_keyring *keyring, const char *key_name, km_version_list list) {
    for (size_t i = 0; i < list.count; i++) {
        KM_AUTO(km_material) material = {0};
        km_status status = km_keyring_unwrap(keyring, list.wrapped[i], &material);
        if (status.code != KM_OK)
            return km_fail(KM_DATA_LOSS, "version %u of key '%s' does not unwrap: %s", list.wrapped[i]->number,
                           key_name, status.message);
    }
    return KM_SUCCESS;
}

km_status km_check_versions_unwrap(km_keyring *keyring, const km_stored_key *stored) {
    KM_TRY(check_unwrap(keyring, stored->key->name, stored->trimmed));
    return check_unwrap(keyring, stored->key->name, km_stored_key_versions(stored));
}

km_status km_backup_open(const char *path, const char *const *root_keys, km_backup *backup) {
    KM_TRY(km_offline_open_roots(&backup->offline, root_keys));
    KM_TRY(km_input_open(path, &backup->input));
    KM_TRY(km_archive_reader_start(&backup->reader, &backup->input, &backup->offline.arena, &backup->header));

    const Pb__BackupHeader *header = backup->header;
    km_cluster_record cluster = {.wrapping_keys = header->wrapping_keys,
                                 .wrapping_key_count = header->n_wrapping_keys,
                                 .row_mac_key = header->row_mac_key,
                                 .audit_key = header->audit_key,
                                 .backup_key = header->backup_key,
                                 .import_key = header->import_key};
    memcpy(cluster.id, header->cluster_id.data, KM_ID_BYTES);
    memcpy(cluster.current_wrapping_key_id, header->current_wrapping_key_id.data, KM_ID_BYTES);

    KM_AUTO(km_secret) key = {0};
    km_status status = km_offline_unlock(&backup->offline, &cluster);
    if (status.code == KM_PRECONDITION)
        return km_fail(KM_PRECONDITION, "wrong root key: a backup opens only with a root or recovery key that its "
                                        "cluster had when it was made");
    if (status.code == KM_OK)
        status = km_cluster_key_unwrap(backup->offline.keyring, KM_BACKUP_KEY, header->backup_key, &key);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot open the backup, which may be damaged: %s", status.message);
    return km_archive_authenticate(&backup->reader, km_secret_span(&key));
}

void km_backup_free(km_backup *backup) {
    km_archive_reader_free(&backup->reader);
    km_input_free(&backup->input);
    km_offline_free(&backup->offline);
}

static KM_RESULT malformed(void) {
    return km_fail(KM_DATA_LOSS, "the backup is authentic, but a record is incomplete or out of place");
}

static KM_RESULT read_versions(km_backup *backup, size_t count, km_arena *arena, km_version_list *out) {
    *out = (km_version_list){.versions = KM_ARENA_NEW(arena, Pb__KeyVersion *, count),
                             .wrapped = KM_ARENA_NEW(arena, Pb__WrappedVersion *, count),
                             .count = count};
    for (size_t i = 0; i < count; i++) {
        Pb__BackupRecord *next;
        KM_TRY(km_archive_read(&backup->reader, arena, &next));
        if (next->body_case != PB__BACKUP_RECORD__BODY_VERSION || !next->version->version || !next->version->wrapped)
            return malformed();
        out->versions[i] = next->version->version;
        out->wrapped[i] = next->version->wrapped;
    }
    return KM_SUCCESS;
}

static KM_RESULT read_key(km_backup *backup, const Pb__BackupKey *record, km_arena *arena, km_stored_key *out) {
    Pb__Key *key = record->key;
    if (!key || key->state == PB__KEY_STATE__KEY_STATE_UNSPECIFIED || record->version_count > KM_MAX_KEY_VERSIONS ||
        km_key_trimmed_count(key) > KM_MAX_TRIMMED_VERSIONS)
        return malformed();
    *out = (km_stored_key){.namespace = record->namespace_,
                           .key = key,
                           .version_count = record->version_count,
                           .next_version = record->next_version,
                           .latest_time = record->latest_time,
                           .promote_time = record->promote_time,
                           .was_disabled = record->was_disabled};

    km_version_list available;
    KM_TRY(read_versions(backup, km_key_trimmed_count(key), arena, &out->trimmed));
    KM_TRY(read_versions(backup, record->version_count, arena, &available));
    key->versions = available.versions;
    key->n_versions = available.count;
    out->versions = available.wrapped;
    return km_check_versions_unwrap(backup->offline.keyring, out);
}

// False if it lacks a part, or does not belong here.
static bool count_record(const Pb__BackupRecord *record, km_backup_counts *counts) {
    switch (record->body_case) {
    case PB__BACKUP_RECORD__BODY_NAMESPACE:
    case PB__BACKUP_RECORD__BODY_CARD_ENROLMENT:
    case PB__BACKUP_RECORD__BODY_REVOKED_CERTIFICATE:
    case PB__BACKUP_RECORD__BODY_ISSUER:
    case PB__BACKUP_RECORD__BODY_TOKEN_ORIGIN:
    case PB__BACKUP_RECORD__BODY_WRAPPED_IMPORT:
        return true;
    case PB__BACKUP_RECORD__BODY_POLICY:
        counts->policies++;
        return record->policy->policy;
    case PB__BACKUP_RECORD__BODY_ROLE:
        counts->roles++;
        return record->role->role;
    case PB__BACKUP_RECORD__BODY_ROLE_SECRET:
        return record->role_secret->secret && record->role_secret->hash.len == KM_TOKEN_HASH_BYTES;
    case PB__BACKUP_RECORD__BODY_TOKEN:
        counts->tokens++;
        return record->token->token && record->token->hash.len == KM_TOKEN_HASH_BYTES;
    case PB__BACKUP_RECORD__BODY_KEY:
        if (!record->key->key)
            return false;
        counts->keys++;
        counts->versions += record->key->version_count + km_key_trimmed_count(record->key->key);
        return true;
    case PB__BACKUP_RECORD__BODY_AUDIT:
        counts->audit_records++;
        return true;
    default:
        return false;
    }
}

km_status km_backup_read(km_backup *backup, km_backup_record_handler *handle, void *context, km_backup_counts *counts) {
    for (;;) {
        KM_AUTO(km_arena) arena = {0};
        Pb__BackupRecord *record;
        KM_TRY(km_archive_read(&backup->reader, &arena, &record));
        if (record->body_case == PB__BACKUP_RECORD__BODY_END)
            return KM_SUCCESS;
        if (!count_record(record, counts))
            return malformed();
        km_stored_key key;
        bool is_key = record->body_case == PB__BACKUP_RECORD__BODY_KEY;
        if (is_key)
            KM_TRY(read_key(backup, record->key, &arena, &key));
        if (handle)
            KM_TRY(handle(context, record, is_key ? &key : NULL, &arena));
    }
}
