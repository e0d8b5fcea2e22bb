// Checks that what is stored is authentic, and opens.
#include <sys/stat.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/backup/backup.h"
#include "client/kmsctl/offline/doctor/doctor.h"
#include "common/objects/object_use.h"
#include "store/attribute_index.h"
#include "store/audit.h"
#include "store/certificate_chains.h"
#include "store/documents.h"
#include "store/maintenance.h"
#include "store/namespaces.h"
#include "store/revoked_certificates.h"
#include "store/survey.h"
#include "store/tokens.h"
#include "store/unique_names.h"
#include "worker/keyring/cluster_key.h"

static void check_given_roots(km_doctor *doctor) {
    const char *const *locations = km_options_list(doctor->cli->options, "root-key");
    for (size_t i = 0; i < doctor->offline->root_count; i++) {
        km_span id = km_root_key_id(doctor->offline->roots[i]);
        if (!km_offline_opens_with(doctor->offline, id))
            km_doctor_report(doctor, KM_FINDING_PROBLEM, "the given root key %s does not open the whole cluster",
                             km_cli_hex(doctor->cli, id));
    }
    for (size_t i = 0; locations[i]; i++) {
        struct stat file;
        if (!km_root_key_is_in_token(locations[i]) && stat(locations[i], &file) == 0 && (file.st_mode & S_IRWXO))
            km_doctor_report(doctor, KM_FINDING_WARNING, "%s is open to other users; run chmod 600 on it",
                             locations[i]);
    }
}

km_status km_doctor_check_root_keys(km_doctor *doctor) {
    km_offline *offline = doctor->offline;
    km_root_key_record *roots;
    size_t count, recovery_keys = 0;
    KM_TRY(km_store_list_root_keys(offline->store, &offline->arena, &roots, &count));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(roots[i].kind, "recovery") == 0)
            recovery_keys++;
        if (!km_offline_opens_with(offline, KM_SPAN(roots[i].id)))
            km_doctor_report(doctor, KM_FINDING_PROBLEM, "the root key %s lacks a wrapping key; add it again",
                             km_cli_hex(doctor->cli, KM_SPAN(roots[i].id)));
    }
    for (size_t i = 0; i < offline->damaged_row_count; i++) {
        km_status damage = km_damaged_row_status(offline->damaged_rows[i]);
        km_doctor_report(doctor, KM_FINDING_PROBLEM, "%s", damage.message);
    }

    check_given_roots(doctor);
    if (recovery_keys == 0)
        km_doctor_report(doctor, KM_FINDING_WARNING, "there is no recovery key; run 'kmsctl root-key add --recovery'");

    static const char *const own_keys[] = {KM_ROW_MAC_KEY, KM_AUDIT_KEY, KM_BACKUP_KEY, KM_IMPORT_KEY};
    for (size_t i = 0; i < KM_COUNT(own_keys); i++) {
        KM_AUTO(km_secret) key = {0};
        Pb__WrappedVersion *version;
        const char *public_key_pem;
        KM_TRY(km_store_find_cluster_key(offline->store, own_keys[i], &offline->arena, &version, &public_key_pem));
        KM_TRY(km_cluster_key_unwrap(offline->keyring, own_keys[i], version, &key));
    }
    KM_TRY(km_key_history_open(&offline->cluster.retired_keys, &offline->keys, &offline->arena).fault);
    km_doctor_report(doctor, KM_FINDING_OK,
                     "%zu of %zu were given and tried; the cluster's own keys unwrap, and are of generation %u",
                     offline->root_count, count, offline->keys.generation);
    return KM_SUCCESS;
}

typedef struct {
    km_doctor *doctor;
    size_t good, versions, trimmed, exportable, objects;
} key_counts;

static KM_RESULT check_attributes(km_doctor *doctor, const km_stored_key *stored, km_arena *arena) {
    const Pb__Key *key = stored->key;
    bool indexed = false;
    KM_TRY(km_store_check_key_index(doctor->offline->store, stored, &indexed));
    if (!indexed)
        km_doctor_report(doctor, KM_FINDING_PROBLEM,
                         "namespace %s: the index of attributes is wrong about key '%s'; run 'kmsctl key reindex'",
                         stored->namespace, key->name);

    // A Name looks free while its entry is missing, and no repair of the index takes it from its second holder.
    for (size_t i = 0; i < key->n_attributes; i++) {
        km_name_holder holder;
        KM_TRY(km_store_find_name_holder(doctor->offline->store, stored, key->attributes[i], arena, &holder));
        if (holder.key)
            km_doctor_report(doctor, KM_FINDING_PROBLEM, "namespace %s: '%s' has a Name of '%s'; rename one of them",
                             stored->namespace, key->name, holder.key);
    }
    return KM_SUCCESS;
}

static KM_RESULT check_key(void *context, const char *id, const char *namespace, const char *name) {
    (void)name;
    key_counts *keys = context;
    KM_AUTO(km_arena) arena = {0};
    km_stored_key stored;
    km_status status = km_store_read_key_by_id(keys->doctor->offline->store, id, &arena, &stored);
    if (status.code == KM_OK)
        status = km_check_versions_unwrap(keys->doctor->offline->keyring, &stored);
    if (status.code == KM_OK)
        status = km_store_load_certificate_chains(keys->doctor->offline->store, stored.key, &stored.trimmed, &arena);
    if (status.code == KM_DATA_LOSS) {
        km_doctor_report(keys->doctor, KM_FINDING_PROBLEM, "namespace %s: %s", namespace, status.message);
        return KM_SUCCESS;
    }
    KM_TRY(status);
    KM_TRY(check_attributes(keys->doctor, &stored, &arena));

    keys->good++;
    keys->versions += stored.version_count + stored.trimmed.count;
    keys->trimmed += stored.trimmed.count;
    // Most KMIP clients fetch their keys, so an exportable object is no unsafe setting.
    if (km_key_is_object(stored.key))
        keys->objects++;
    else if (stored.key->exportable && stored.version_count > 0)
        keys->exportable++;
    return KM_SUCCESS;
}

km_status km_doctor_check_keys(km_doctor *doctor) {
    key_counts keys = {.doctor = doctor};
    KM_TRY(km_store_each_key(doctor->offline->store, check_key, &keys));
    int64_t strays = 0;
    KM_TRY(km_store_count_stray_index_rows(doctor->offline->store, false, &strays));
    if (strays > 0)
        km_doctor_report(doctor, KM_FINDING_PROBLEM,
                         "the index of attributes has %lld entries of keys that are missing; restore those from a "
                         "backup, or else run 'kmsctl key reindex'",
                         (long long)strays);

    const char **names;
    size_t name_count;
    KM_TRY(km_store_list_keys_low_on_nonces(doctor->offline->store, 20, &doctor->cli->arena, &names, &name_count));
    for (size_t i = 0; i < name_count; i++)
        km_doctor_report(doctor, KM_FINDING_WARNING, "%s has used half of its nonces and cannot rotate", names[i]);
    if (keys.exportable)
        km_doctor_report(doctor, KM_FINDING_WARNING, "exportable keys: %zu", keys.exportable);
    km_doctor_report(doctor, KM_FINDING_OK, "%zu versions of %zu keys are authentic and unwrap", keys.versions,
                     keys.good);
    if (keys.objects)
        km_doctor_report(doctor, KM_FINDING_OK, "%zu of those keys are objects", keys.objects);
    if (keys.trimmed)
        km_doctor_report(doctor, KM_FINDING_OK, "%zu of those versions are trimmed, and wait for their destruction",
                         keys.trimmed);
    return KM_SUCCESS;
}

typedef struct {
    km_doctor *doctor;
    size_t good, permanent_admins;
} access_counts;

static KM_RESULT check_token(void *context, km_span hash, const char *accessor, Pb__Token *token) {
    (void)hash;
    access_counts *rows = context;
    if (!token) {
        km_doctor_report(rows->doctor, KM_FINDING_PROBLEM, "token %s fails authentication; revoke it", accessor);
        return KM_SUCCESS;
    }
    rows->good++;
    if (token->expire_time == 0 && km_token_holds(token, KM_ADMIN_POLICY))
        rows->permanent_admins++;
    return KM_SUCCESS;
}

static KM_RESULT check_documents(access_counts *rows, km_document_kind kind, const char *namespace) {
    km_store *store = rows->doctor->offline->store;
    KM_AUTO(km_arena) arena = {0};
    const char **names;
    size_t count;
    KM_TRY(km_store_list_document_names(store, kind, namespace, &arena, &names, &count));
    for (size_t i = 0; i < count; i++) {
        ProtobufCMessage *document;
        km_status status = km_store_read_document(store, kind, namespace, names[i], &arena, &document);
        if (status.code == KM_OK)
            rows->good++;
        else if (status.code == KM_DATA_LOSS)
            km_doctor_report(rows->doctor, KM_FINDING_PROBLEM,
                             "namespace %s: %s '%s' fails authentication; put it again", namespace,
                             kind == KM_DOCUMENT_POLICY ? "policy" : "role", names[i]);
        else
            return status;
        if (kind == KM_DOCUMENT_ROLE && status.code == KM_OK)
            KM_TRY(km_doctor_check_kmip_names(rows->doctor, namespace, (const Pb__Role *)document));
        if (kind == KM_DOCUMENT_ROLE)
            KM_TRY(km_doctor_check_role_secrets(rows->doctor, namespace, names[i]));
    }
    return KM_SUCCESS;
}

static KM_RESULT check_revoked_certificates(km_doctor *doctor) {
    Pb__RevokedCertificate **certificates;
    size_t count;
    KM_TRY(km_store_list_revoked_certificates(doctor->offline->store, &doctor->cli->arena, &certificates, &count));
    for (size_t i = 0; i < count; i++)
        if (certificates[i]->damaged)
            km_doctor_report(doctor, KM_FINDING_PROBLEM,
                             "the revocation of the certificate %.64s fails authentication; revoke it again",
                             certificates[i]->fingerprint);
    return KM_SUCCESS;
}

km_status km_doctor_check_access(km_doctor *doctor) {
    access_counts rows = {.doctor = doctor};
    KM_TRY(km_store_each_token(doctor->offline->store, check_token, &rows));
    KM_TRY(check_revoked_certificates(doctor));
    KM_TRY(km_doctor_check_issuers(doctor));
    Pb__Namespace **namespaces;
    size_t count;
    KM_TRY(km_store_list_namespaces(doctor->offline->store, &doctor->cli->arena, &namespaces, &count));
    for (size_t i = 0; i < count; i++) {
        KM_TRY(check_documents(&rows, KM_DOCUMENT_POLICY, namespaces[i]->name));
        KM_TRY(check_documents(&rows, KM_DOCUMENT_ROLE, namespaces[i]->name));
    }

    if (rows.permanent_admins)
        km_doctor_report(doctor, KM_FINDING_WARNING,
                         "admin tokens that never expire: %zu; revoke them, since the root key can make another",
                         rows.permanent_admins);
    km_doctor_report(doctor, KM_FINDING_OK, "%zu tokens, policies and roles are authentic", rows.good);
    return KM_SUCCESS;
}

km_status km_doctor_check_audit(km_doctor *doctor) {
    for (const char *head = "";;) {
        Pb__VerifyAuditResponse page = PB__VERIFY_AUDIT_RESPONSE__INIT;
        KM_TRY(km_store_verify_audit(doctor->offline->store, head, &doctor->cli->arena, &page));
        if (*page.fault)
            return km_fail(KM_DATA_LOSS, "%s", page.fault);
        head = page.head;
        if (page.complete) {
            km_doctor_report(doctor, KM_FINDING_OK, "the chain holds up to %s", head);
            return KM_SUCCESS;
        }
    }
}
