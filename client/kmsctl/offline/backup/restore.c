// From a backup to the database. An empty database gets everything. One that holds the same cluster gets only the keys
// and versions that it lacks: its settings, and what it has trimmed, destroyed or revoked since, stand.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/backup/backup.h"
#include "common/crypto/key_type.h"
#include "common/objects/object_use.h"
#include "common/protocol/feature.h"
#include "store/attribute_index.h"
#include "store/audit_prune.h"
#include "store/cards.h"
#include "store/certificate_chains.h"
#include "store/documents.h"
#include "store/issuers.h"
#include "store/key_uses.h"
#include "store/namespaces.h"
#include "store/presence.h"
#include "store/recovery.h"
#include "store/revoked_certificates.h"
#include "store/role_secrets.h"
#include "store/token_origins.h"
#include "store/tokens.h"
#include "store/trims.h"
#include "store/unique_names.h"
#include "store/wrapped_imports.h"

// What the backup holds as deleted or trimmed may have been brought back afterwards, so it is not destroyed at once.
enum { DESTRUCTION_GRACE_SECONDS = 7 * 24 * 3600 };

typedef struct {
    km_backup *backup;
    km_offline *database;
    km_restore_margins margins;
    km_restore_result *result;
    bool *upgrade_required;
    // Only an empty database is filled in batches.
    km_row_batch *tokens, *token_origins, *wrapped_imports, *versions, *index_entries, *audit_records;
} restorer;

// One check serves the whole transaction.
static KM_RESULT require_upgrade(const restorer *run, const char *feature) {
    if (*run->upgrade_required)
        return KM_SUCCESS;
    *run->upgrade_required = true;
    return km_store_require_upgrade(run->database->store, feature);
}

static KM_RESULT restore_cluster(const restorer *run) {
    km_store *store = run->database->store;
    const Pb__BackupHeader *header = run->backup->header;
    km_store_set_keys(store, &run->backup->offline.keys);
    KM_TRY(km_store_put_cluster(store, header->cluster_id.data, header->current_wrapping_key_id.data));

    for (size_t i = 0; i < header->n_root_keys; i++) {
        if (header->root_keys[i]->id.len != KM_ID_BYTES)
            return km_fail(KM_DATA_LOSS, "the backup holds a damaged id");
        KM_TRY(km_store_put_root_key(store, header->root_keys[i]->id.data, header->root_keys[i]->kind));
    }
    for (size_t i = 0; i < header->n_wrapping_keys; i++)
        KM_TRY(km_store_put_wrapping_key(store, header->wrapping_keys[i]));

    KM_TRY(km_store_put_cluster_key(store, header->row_mac_key, ""));
    KM_TRY(km_store_put_cluster_key(store, header->audit_key, ""));
    KM_TRY(km_store_put_cluster_key(store, header->backup_key, ""));
    KM_TRY(km_store_put_cluster_key(store, header->import_key, header->import_public_key_pem));
    for (size_t i = 0; i < header->n_retired_keys; i++) {
        const Pb__BackupRetiredKeys *saved = header->retired_keys[i];
        KM_TRY(km_store_put_retired_keys(store, &(km_retired_row){.generation = saved->generation,
                                                                  .retire_time = saved->retire_time,
                                                                  .last_audit_sequence = saved->last_audit_sequence,
                                                                  .sealed = km_pb_span(saved->sealed)}));
    }
    KM_TRY(km_store_restore_audit_checkpoint(store, header->audit_pruned_head));
    return km_store_restore_audit_head(store, header->audit_sequence, km_pb_span(header->audit_mac));
}

// Writes it as one of the key's trimmed versions if a trim of `key` holds it.
static KM_RESULT write_version(const restorer *run, const Pb__Key *key, km_version_list saved, size_t index) {
    Pb__KeyVersion version = *saved.versions[index];
    Pb__WrappedVersion wrapped = *saved.wrapped[index];
    const km_key_type *type;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    if (type->nonce_bytes > 0)
        version.encryptions = KM_MIN(version.encryptions + run->margins.encryptions, KM_NONCE_LIMIT);
    KM_AUTO(km_buffer) rewrapped = {0};
    if (!run->result->whole_cluster) { // The backup's wrapping key may be gone from the database.
        KM_AUTO(km_material) material = {0};
        KM_TRY(km_keyring_unwrap(run->backup->offline.keyring, &wrapped, &material));
        KM_TRY(km_keyring_wrap(run->database->keyring, &wrapped, &material, &rewrapped));
        wrapped.wrapped = km_pb_bytes(km_buffer_span(&rewrapped));
    }

    const km_feature_row *feature = km_feature_by_id(km_feature_of_version(&wrapped));
    if (feature)
        KM_TRY(require_upgrade(run, feature->description));
    if (type->needs_upgrade)
        KM_TRY(require_upgrade(run, "a post-quantum key, or one for key agreement"));

    if (version.certificate_chain_pem[0])
        KM_TRY(km_store_restore_certificate_chain(run->database->store, key->id, version.number,
                                                  version.certificate_chain_pem));

    run->result->versions_written++;
    if (km_key_find_trim(key, version.number))
        return km_store_put_trimmed_version(run->database->store, key, &version, &wrapped);
    if (run->result->whole_cluster)
        return km_store_batch_version(run->versions, key->id, &version, &wrapped);
    return km_store_put_version(run->database->store, key->id, &version, &wrapped);
}

static KM_RESULT write_key(const restorer *run, km_stored_key *stored) {
    km_store *store = run->database->store;
    Pb__Key *key = stored->key;
    uint32_t margin = km_key_is_object(key) ? 0 : run->margins.versions; // An object never had a later version.
    uint64_t next = KM_MAX(stored->next_version, key->latest_version + UINT64_C(1)) + margin;
    stored->next_version = (uint32_t)KM_MIN(next, UINT32_MAX);
    if (key->state == PB__KEY_STATE__KEY_STATE_DELETED)
        key->destroy_time = KM_MAX(key->destroy_time, km_store_open_change(store)->now + DESTRUCTION_GRACE_SECONDS);
    run->result->keys_written++;
    KM_TRY(km_store_put_last_uses(store, stored));
    km_status status = km_store_put_key_unindexed(store, stored);
    if (status.code == KM_EXISTS)
        return km_fail(KM_EXISTS, "another key now has the name '%s'; restore into an empty database", key->name);
    KM_TRY(status);
    if (!key->creation_order)
        return KM_SUCCESS;

    // No Name is refused here. An empty database gets what the backup has, even two objects with one Name.
    KM_TRY(require_upgrade(run, KM_ATTRIBUTES_FEATURE));
    return run->result->whole_cluster ? km_store_batch_key_index(run->index_entries, stored)
                                      : km_store_repair_key_index(store, stored);
}

// The trimmed versions, and then the others.
static km_version_list all_versions(const km_stored_key *saved, km_arena *arena) {
    size_t trimmed = saved->trimmed.count, count = trimmed + saved->key->n_versions;
    km_version_list all = {.versions = KM_ARENA_NEW(arena, Pb__KeyVersion *, count),
                           .wrapped = KM_ARENA_NEW(arena, Pb__WrappedVersion *, count),
                           .count = count};
    for (size_t i = 0; i < count; i++) {
        all.versions[i] = i < trimmed ? saved->trimmed.versions[i] : saved->key->versions[i - trimmed];
        all.wrapped[i] = i < trimmed ? saved->trimmed.wrapped[i] : saved->versions[i - trimmed];
    }
    return all;
}

static KM_RESULT restore_key(const restorer *run, km_stored_key *saved, km_arena *arena) {
    km_store *store = run->database->store;
    Pb__Key *key = saved->key;
    int64_t grace_end = km_store_open_change(store)->now + DESTRUCTION_GRACE_SECONDS;
    for (size_t i = 0; i < key->n_trims; i++)
        key->trims[i]->destroy_time = KM_MAX(key->trims[i]->destroy_time, grace_end);
    if (key->n_trims > 0)
        KM_TRY(km_store_require_schema(store));
    KM_TRY(write_key(run, saved));

    km_version_list versions = all_versions(saved, arena);
    for (size_t i = 0; i < versions.count; i++)
        KM_TRY(write_version(run, key, versions, i));
    return KM_SUCCESS;
}

static KM_RESULT restore_everything(void *context, const Pb__BackupRecord *record, km_stored_key *key,
                                    km_arena *arena) {
    const restorer *run = context;
    km_store *store = run->database->store;
    switch (record->body_case) {
    case PB__BACKUP_RECORD__BODY_NAMESPACE:
        return km_store_create_namespace(store, record->namespace_);
    case PB__BACKUP_RECORD__BODY_POLICY:
        if (record->policy->policy->n_deny > 0)
            KM_TRY(km_store_require_schema(store));
        return km_store_put_document(store, KM_DOCUMENT_POLICY, record->policy->namespace_,
                                     record->policy->policy->name, record->policy->policy);
    case PB__BACKUP_RECORD__BODY_ROLE:
        return km_store_put_role(store, record->role->namespace_, record->role->role);
    case PB__BACKUP_RECORD__BODY_ROLE_SECRET:
        return km_store_put_role_secret(store, record->role_secret->namespace_, km_pb_span(record->role_secret->hash),
                                        record->role_secret->secret);
    case PB__BACKUP_RECORD__BODY_ISSUER:
        return km_store_restore_issuer(store, record->issuer);
    case PB__BACKUP_RECORD__BODY_TOKEN:
        return km_store_batch_token(run->tokens, record->token->hash.data, record->token->token);
    case PB__BACKUP_RECORD__BODY_TOKEN_ORIGIN:
        return km_store_restore_token_origin(run->token_origins, record->token_origin);
    case PB__BACKUP_RECORD__BODY_WRAPPED_IMPORT:
        return km_store_restore_wrapped_import(run->wrapped_imports, record->wrapped_import);
    case PB__BACKUP_RECORD__BODY_CARD_ENROLMENT:
        return km_store_put_enrolment(store, record->card_enrolment);
    case PB__BACKUP_RECORD__BODY_REVOKED_CERTIFICATE:
        return km_store_put_revoked_certificate(store, record->revoked_certificate);
    case PB__BACKUP_RECORD__BODY_AUDIT:
        return km_store_restore_audit_record(run->audit_records, record->audit);
    default:
        return restore_key(run, key, arena);
    }
}

// A version that was only a public key gets a new id along with its private key. The private key wins.
static KM_RESULT merge_same_number(const restorer *run, const Pb__Key *key, km_version_list saved, size_t index,
                                   km_version_list present, size_t at) {
    const Pb__WrappedVersion *ours = present.wrapped[at], *theirs = saved.wrapped[index];
    if (km_span_equal(km_pb_span(ours->version_id), km_pb_span(theirs->version_id)))
        return KM_SUCCESS;
    if (!ours->public_only == !theirs->public_only ||
        strcmp(present.versions[at]->public_key_pem, saved.versions[index]->public_key_pem) != 0)
        return km_fail(KM_EXISTS, "the database has another version %u of '%s'; restore into an empty database",
                       ours->number, key->name);
    if (theirs->public_only)
        return KM_SUCCESS;

    km_store *store = run->database->store;
    KM_TRY(km_key_find_trim(key, ours->number) ? km_store_drop_trimmed_public_key(store, ours)
                                               : km_store_succeed_version(store, ours, theirs));
    return write_version(run, key, saved, index);
}

// Moves *at forward to the version of that number, if the list has it.
static bool advance_to(km_version_list list, uint32_t number, size_t *at) {
    while (*at < list.count && list.versions[*at]->number < number)
        ++*at;
    return *at < list.count && list.versions[*at]->number == number;
}

// Writes the saved versions that the database lacks. All lists are oldest first. *newest is the last of all.
static KM_RESULT merge_versions(const restorer *run, km_version_list saved, const km_key_remains *present,
                                km_stored_key *merged, const Pb__KeyVersion **newest) {
    const km_version_list available = present->available, trimmed = present->trimmed;
    merged->version_count = (uint32_t)available.count;
    *newest = available.count ? available.versions[available.count - 1] : NULL;
    for (size_t i = 0, at = 0, trimmed_at = 0; i < saved.count; i++) {
        const Pb__KeyVersion *version = saved.versions[i];
        if (advance_to(available, version->number, &at)) {
            KM_TRY(merge_same_number(run, merged->key, saved, i, available, at));
        } else if (version->number >= merged->key->min_available_version) {
            KM_TRY(write_version(run, merged->key, saved, i));
            merged->version_count++;
            if (!*newest || (*newest)->number <= version->number)
                *newest = version;
        } else if (advance_to(trimmed, version->number, &trimmed_at) &&
                   !trimmed.wrapped[trimmed_at]->public_only != !saved.wrapped[i]->public_only) {
            KM_TRY(merge_same_number(run, merged->key, saved, i, trimmed, trimmed_at));
        } else if (!present->whole && km_key_find_trim(merged->key, version->number)) {
            KM_TRY(write_version(run, merged->key, saved, i));
        }
    }
    return KM_SUCCESS;
}

// With the key's row, the database has lost the record of what was trimmed or brought back since the backup. So every
// version that still waits, on either side, becomes available again. The minimum decryption version keeps it unused.
static KM_RESULT undo_trims(km_store *store, Pb__Key *saved, km_arena *arena, km_key_remains *present) {
    KM_TRY(km_store_move_back_trimmed_rows(store, saved->id, 0));
    KM_TRY(km_store_read_key_remains(store, saved->id, arena, present));
    if (saved->n_trims == 0)
        return KM_SUCCESS;
    saved->min_available_version = saved->trims[0]->first_version > 1 ? saved->trims[0]->first_version : 0;
    saved->n_trims = 0;
    return KM_SUCCESS;
}

static KM_RESULT ensure_namespace(km_store *store, const char *name) {
    Pb__Namespace namespace = PB__NAMESPACE__INIT;
    namespace.name = name;
    namespace.create_time = km_store_open_change(store)->now;
    km_status status = km_store_find_namespace(store, name, NULL);
    return status.code == KM_NOT_FOUND ? km_store_create_namespace(store, &namespace) : status;
}

// Re-key moves a Name to the replacement, and clients find their current key by it. So a Name stays where it is now.
// A holder whose record is missing or damaged gets the same treatment when its own turn comes.
static KM_RESULT leave_out_taken_names(km_store *store, const km_stored_key *saved, km_arena *arena) {
    Pb__Key *key = saved->key;
    km_attributes kept = {0};
    for (size_t i = 0; i < key->n_attributes; i++) {
        km_name_holder holder;
        KM_TRY(km_store_find_name_holder(store, saved, key->attributes[i], arena, &holder));
        if (holder.key)
            km_cli_say("The object '%s' comes back without a Name that '%s' has now.", key->name, holder.key);
        else
            km_attributes_append(arena, &kept, key->attributes[i]);
    }
    KM_ATTRIBUTES_PUT(key, kept);
    return KM_SUCCESS;
}

static KM_RESULT merge_key(void *context, const Pb__BackupRecord *record, km_stored_key *saved, km_arena *arena) {
    (void)record;
    const restorer *run = context;
    km_store *store = run->database->store;
    if (!saved)
        return KM_SUCCESS;

    km_key_remains present;
    KM_TRY(km_store_read_key_remains(store, saved->key->id, arena, &present));
    if (!present.stored.key && saved->key->state != PB__KEY_STATE__KEY_STATE_DESTROYED)
        KM_TRY(undo_trims(store, saved->key, arena, &present));
    km_stored_key merged = present.stored.key ? present.stored : *saved;
    if (merged.key->state == PB__KEY_STATE__KEY_STATE_DESTROYED)
        return KM_SUCCESS;

    const Pb__KeyVersion *newest;
    uint64_t written_before = run->result->versions_written;
    KM_TRY(merge_versions(run, all_versions(saved, arena), &present, &merged, &newest));
    if (present.whole && run->result->versions_written == written_before)
        return KM_SUCCESS;
    if (!newest || newest->number < merged.key->latest_version)
        return km_fail(KM_DATA_LOSS, "neither the database nor the backup has version %u of '%s'; use a newer backup",
                       merged.key->latest_version, merged.key->name);

    if (newest->number > merged.key->latest_version) {
        merged.key->latest_version = newest->number;
        merged.key->primary_version = newest->number;
        merged.latest_time = newest->create_time;
        merged.promote_time = 0;
    }
    merged.next_version = KM_MAX(merged.next_version, saved->next_version);
    KM_TRY(ensure_namespace(store, merged.namespace));
    if (!present.stored.key)
        KM_TRY(leave_out_taken_names(store, &merged, arena));
    KM_TRY(write_key(run, &merged));
    // A damaged row that the backup cannot replace is left for a person to look at, never deleted.
    return km_store_read_key_by_id(store, saved->key->id, arena, &merged);
}

static KM_RESULT unlock_same_cluster(const restorer *run) {
    km_cluster_record cluster;
    km_status loaded = km_store_load_cluster(run->database->store, &run->database->arena, &cluster);
    if (loaded.code == KM_DATA_LOSS) // Its message would advise a restore, which is what is running.
        return km_fail(KM_DATA_LOSS, "the rows of the cluster's own keys are damaged, and those cannot be mended in "
                                     "place; keep this database, and restore into an empty one");
    KM_TRY(loaded);
    if (!km_span_equal(KM_SPAN(cluster.id), km_pb_span(run->backup->header->cluster_id)))
        return km_fail(KM_EXISTS, "the database holds another cluster; restore into an empty database, without running "
                                  "'kmsctl init' first");
    return km_offline_unlock(run->database, &cluster);
}

km_status km_restore(km_backup *backup, km_offline *database, km_restore_margins margins, km_restore_result *out) {
    km_restore_result result = {0};
    KM_AUTO_PTR(km_row_batch) tokens = km_row_batch_new(database->store);
    KM_AUTO_PTR(km_row_batch) token_origins = km_row_batch_new(database->store);
    KM_AUTO_PTR(km_row_batch) wrapped_imports = km_row_batch_new(database->store);
    KM_AUTO_PTR(km_row_batch) versions = km_row_batch_new(database->store);
    KM_AUTO_PTR(km_row_batch) index_entries = km_row_batch_new(database->store);
    KM_AUTO_PTR(km_row_batch) audit_records = km_row_batch_new(database->store);
    bool upgrade_required = false;
    restorer run = {.backup = backup,
                    .database = database,
                    .margins = margins,
                    .result = &result,
                    .upgrade_required = &upgrade_required,
                    .tokens = tokens,
                    .token_origins = token_origins,
                    .wrapped_imports = wrapped_imports,
                    .versions = versions,
                    .index_entries = index_entries,
                    .audit_records = audit_records};

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(database->store, KM_TRANSACTION_CHANGE, &change));
    bool has_cluster;
    KM_TRY(km_store_has_cluster(database->store, &has_cluster));
    result.whole_cluster = !has_cluster;
    KM_TRY(has_cluster ? unlock_same_cluster(&run) : restore_cluster(&run));
    KM_TRY(km_backup_read(backup, has_cluster ? merge_key : restore_everything, &run, &result.read));
    KM_TRY(km_row_batch_send(tokens));
    KM_TRY(km_store_finish_token_origins(database->store, token_origins));
    KM_TRY(km_row_batch_send(wrapped_imports));
    KM_TRY(km_row_batch_send(versions));
    KM_TRY(km_row_batch_send(index_entries));
    KM_TRY(km_row_batch_send(audit_records));

    KM_TRY(km_offline_audit(database, "cluster.restore", backup->input.name,
                            km_arena_printf(&database->arena, "backup_time=%lld keys=%llu versions=%llu",
                                            (long long)backup->header->create_time,
                                            (unsigned long long)result.keys_written,
                                            (unsigned long long)result.versions_written)));
    KM_TRY(km_transaction_commit(&change));
    *out = result;
    return KM_SUCCESS;
}
