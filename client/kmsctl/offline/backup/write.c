// From the database to a backup's records.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/backup/backup.h"
#include "client/kmsctl/offline/backup/logins.h"
#include "common/base/clock.h"
#include "store/audit_prune.h"
#include "store/cards.h"
#include "store/certificate_chains.h"
#include "store/documents.h"
#include "store/key_uses.h"
#include "store/namespaces.h"
#include "store/revoked_certificates.h"
#include "store/survey.h"
#include "worker/keyring/cluster_key.h"

typedef struct {
    km_offline *database;
    km_archive_writer *archive;
    km_backup_counts *counts;
} backup_writer;

#define WRITE(run, CASE, member, message)                                                                         \
    km_archive_write((run)->archive, &(Pb__BackupRecord){PROTOBUF_C_MESSAGE_INIT(&pb__backup_record__descriptor), \
                                                         PB__BACKUP_RECORD__BODY_##CASE, .member = (message)})

static void add_retired_keys(const km_retired_rows *retired, km_arena *arena, Pb__BackupHeader *header) {
    header->retired_keys = KM_ARENA_NEW(arena, Pb__BackupRetiredKeys *, retired->count);
    for (const km_retired_row *row = retired->rows; row < retired->rows + retired->count; row++) {
        Pb__BackupRetiredKeys *saved = km_pb_new(arena, &pb__backup_retired_keys__descriptor);
        saved->generation = row->generation;
        saved->retire_time = row->retire_time;
        saved->last_audit_sequence = row->last_audit_sequence;
        saved->sealed = km_pb_bytes(row->sealed);
        header->retired_keys[header->n_retired_keys++] = saved;
    }
}

// Damage to the audit log must not keep the keys from being backed up. Without its checkpoint, the restored log still
// fails verification.
static KM_RESULT add_audit_checkpoint(km_store *store, km_arena *arena, Pb__BackupHeader *header) {
    km_status status = km_store_read_audit_checkpoint(store, arena, &header->audit_pruned_head);
    if (status.code != KM_DATA_LOSS)
        return status;
    km_cli_say("The audit log's checkpoint fails authentication, and is left out; run 'kmsctl audit verify'.");
    return KM_SUCCESS;
}

static KM_RESULT write_header(const backup_writer *run) {
    km_store *store = run->database->store;
    km_cluster_record *cluster = &run->database->cluster;
    KM_AUTO(km_arena) arena = {0};
    Pb__BackupHeader header = PB__BACKUP_HEADER__INIT;
    header.cluster_id = km_pb_bytes(KM_SPAN(cluster->id));
    header.create_time = km_unix_us() / KM_US_PER_SECOND;
    header.wrapping_keys = cluster->wrapping_keys;
    header.n_wrapping_keys = cluster->wrapping_key_count;
    header.current_wrapping_key_id = km_pb_bytes(KM_SPAN(cluster->current_wrapping_key_id));
    header.row_mac_key = cluster->row_mac_key;
    header.audit_key = cluster->audit_key;
    header.backup_key = cluster->backup_key;
    add_retired_keys(&cluster->retired_keys, &arena, &header);
    KM_TRY(km_store_find_cluster_key(store, KM_IMPORT_KEY, &arena, &header.import_key, &header.import_public_key_pem));
    KM_TRY(km_store_read_audit_head(store, &arena, &header.audit_sequence, &header.audit_mac));
    KM_TRY(add_audit_checkpoint(store, &arena, &header));

    km_root_key_record *roots;
    KM_TRY(km_store_list_root_keys(store, &arena, &roots, &header.n_root_keys));
    header.root_keys = KM_ARENA_NEW(&arena, Pb__BackupRootKey *, header.n_root_keys);
    for (size_t i = 0; i < header.n_root_keys; i++) {
        header.root_keys[i] = km_pb_new(&arena, &pb__backup_root_key__descriptor);
        header.root_keys[i]->id = km_pb_bytes(KM_SPAN(roots[i].id));
        header.root_keys[i]->kind = roots[i].kind;
    }
    return WRITE(run, HEADER, header, &header);
}

static KM_RESULT write_policy(const backup_writer *run, const char *namespace, const char *name) {
    KM_AUTO(km_arena) arena = {0};
    Pb__BackupPolicy record = PB__BACKUP_POLICY__INIT;
    record.namespace_ = namespace;
    km_status status =
        km_store_read_document(run->database->store, KM_DOCUMENT_POLICY, namespace, name, &arena, &record.policy);
    if (status.code != KM_OK)
        return km_fail(status.code, "policy '%s': %s", name, status.message);
    run->counts->policies++;
    return WRITE(run, POLICY, policy, &record);
}

static KM_RESULT write_role(const backup_writer *run, const char *namespace, const char *name) {
    KM_AUTO(km_arena) arena = {0};
    Pb__BackupRole record = PB__BACKUP_ROLE__INIT;
    record.namespace_ = namespace;
    km_status status =
        km_store_read_document(run->database->store, KM_DOCUMENT_ROLE, namespace, name, &arena, &record.role);
    if (status.code != KM_OK)
        return km_fail(status.code, "role '%s': %s", name, status.message);
    run->counts->roles++;
    KM_TRY(WRITE(run, ROLE, role, &record));
    return km_backup_write_role_secrets(run->database->store, namespace, name, run->archive);
}

static KM_RESULT write_namespace(const backup_writer *run, Pb__Namespace *namespace) {
    KM_TRY(WRITE(run, NAMESPACE, namespace_, namespace));

    km_store *store = run->database->store;
    KM_AUTO(km_arena) arena = {0};
    const char **names;
    size_t count;
    KM_TRY(km_store_list_document_names(store, KM_DOCUMENT_POLICY, namespace->name, &arena, &names, &count));
    for (size_t i = 0; i < count; i++)
        KM_TRY(write_policy(run, namespace->name, names[i]));

    KM_TRY(km_store_list_document_names(store, KM_DOCUMENT_ROLE, namespace->name, &arena, &names, &count));
    for (size_t i = 0; i < count; i++)
        KM_TRY(write_role(run, namespace->name, names[i]));
    return KM_SUCCESS;
}

static KM_RESULT write_revoked_certificates(const backup_writer *run) {
    KM_AUTO(km_arena) arena = {0};
    Pb__RevokedCertificate **certificates;
    size_t count;
    KM_TRY(km_store_list_revoked_certificates(run->database->store, &arena, &certificates, &count));
    for (size_t i = 0; i < count; i++) {
        if (certificates[i]->damaged)
            return km_fail(
                KM_DATA_LOSS,
                "the revocation of the certificate %.64s fails authentication; revoke it again, then back up again",
                certificates[i]->fingerprint);
        KM_TRY(WRITE(run, REVOKED_CERTIFICATE, revoked_certificate, certificates[i]));
    }
    return KM_SUCCESS;
}

static KM_RESULT write_token(void *context, km_span hash, const char *accessor, Pb__Token *token) {
    const backup_writer *run = context;
    if (!token)
        return km_fail(KM_DATA_LOSS, "token %.64s fails authentication; revoke it, then back up again", accessor);
    Pb__BackupToken record = PB__BACKUP_TOKEN__INIT;
    record.hash = km_pb_bytes(hash);
    record.token = token;
    run->counts->tokens++;
    return WRITE(run, TOKEN, token, &record);
}

static KM_RESULT write_token_origin(void *context, Pb__BackupTokenOrigin *origin) {
    const backup_writer *run = context;
    return WRITE(run, TOKEN_ORIGIN, token_origin, origin);
}

static KM_RESULT write_wrapped_import(void *context, Pb__BackupWrappedImport *row) {
    const backup_writer *run = context;
    return WRITE(run, WRAPPED_IMPORT, wrapped_import, row);
}

static KM_RESULT write_versions(const backup_writer *run, km_version_list list) {
    for (size_t i = 0; i < list.count; i++) {
        Pb__BackupVersion version = PB__BACKUP_VERSION__INIT;
        version.version = list.versions[i];
        version.wrapped = list.wrapped[i];
        KM_TRY(WRITE(run, VERSION, version, &version));
    }
    run->counts->versions += list.count;
    return KM_SUCCESS;
}

static KM_RESULT write_key(void *context, const char *id, const char *namespace, const char *name) {
    (void)namespace;
    (void)name;
    const backup_writer *run = context;
    KM_AUTO(km_arena) arena = {0};
    km_stored_key stored;
    KM_TRY(km_store_read_key_by_id(run->database->store, id, &arena, &stored));
    KM_TRY(km_check_versions_unwrap(run->database->keyring, &stored));
    KM_TRY(km_store_load_last_uses(run->database->store, &stored));
    KM_TRY(km_store_load_certificate_chains(run->database->store, stored.key, &stored.trimmed, &arena));

    Pb__Key settings = *stored.key;
    settings.n_versions = 0;
    Pb__BackupKey record = PB__BACKUP_KEY__INIT;
    record.namespace_ = stored.namespace;
    record.key = &settings;
    record.version_count = stored.version_count;
    record.next_version = stored.next_version;
    record.latest_time = stored.latest_time;
    record.promote_time = stored.promote_time;
    record.was_disabled = stored.was_disabled;
    KM_TRY(WRITE(run, KEY, key, &record));
    run->counts->keys++;

    KM_TRY(write_versions(run, stored.trimmed));
    return write_versions(run, km_stored_key_versions(&stored));
}

static KM_RESULT write_audit_record(void *context, Pb__AuditRecord *record) {
    const backup_writer *run = context;
    run->counts->audit_records++;
    return WRITE(run, AUDIT, audit, record);
}

km_status km_backup_write(km_offline *database, km_output *output, km_backup_counts *counts) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(database->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_offline_reload(database));

    KM_AUTO(km_secret) key = {0};
    KM_TRY(km_cluster_key_unwrap(database->keyring, KM_BACKUP_KEY, database->cluster.backup_key, &key));
    KM_AUTO(km_archive_writer) archive = {0};
    KM_TRY(km_archive_writer_start(&archive, km_secret_span(&key), output));
    backup_writer run = {.database = database, .archive = &archive, .counts = counts};
    KM_TRY(write_header(&run));

    Pb__Namespace **namespaces;
    size_t count;
    KM_TRY(km_store_list_namespaces(database->store, &database->arena, &namespaces, &count));
    for (size_t i = 0; i < count; i++)
        KM_TRY(write_namespace(&run, namespaces[i]));

    Pb__WrappedVersion **enrolments;
    KM_TRY(km_store_list_enrolments(database->store, &database->arena, &enrolments, &count));
    for (size_t i = 0; i < count; i++)
        KM_TRY(WRITE(&run, CARD_ENROLMENT, card_enrolment, enrolments[i]));

    KM_TRY(write_revoked_certificates(&run));
    KM_TRY(km_backup_write_issuers(database->store, &archive));
    KM_TRY(km_store_each_token(database->store, write_token, &run));
    KM_TRY(km_store_each_token_origin(database->store, write_token_origin, &run));
    KM_TRY(km_store_each_wrapped_import(database->store, write_wrapped_import, &run));
    KM_TRY(km_store_each_key(database->store, write_key, &run));
    KM_TRY(km_store_each_audit_record(database->store, write_audit_record, &run));
    Pb__BackupEnd end = PB__BACKUP_END__INIT;
    return WRITE(&run, END, end, &end);
}
