#include "client/kmsctl/offline/offline.h"

#include <pwd.h>
#include <unistd.h>

#include "client/kmsctl/offline/root_keys/given.h"
#include "common/formats/encoding.h"
#include "store/audit.h"
#include "worker/keyring/cluster_key.h"

km_status km_offline_connect(km_offline *offline, const char *database_url) {
    KM_TRY(km_store_open(database_url, &offline->store));
    KM_TRY(km_store_migrate(offline->store));
    km_store_be_patient(offline->store);
    return KM_SUCCESS;
}

km_status km_offline_connect_as_is(km_offline *offline, const char *database_url) {
    KM_TRY(km_store_open(database_url, &offline->store));
    KM_TRY(km_store_check_schema(offline->store));
    km_store_be_patient(offline->store);
    return KM_SUCCESS;
}

km_status km_offline_open_roots(km_offline *offline, const char *const *locations) {
    return km_given_root_keys_open(locations, offline->roots, KM_MAX_OFFLINE_ROOT_KEYS, &offline->root_count);
}

static KM_RESULT unwrap_store_key(km_offline *offline, const char *type, const Pb__WrappedVersion *version,
                                  uint8_t out[32]) {
    KM_AUTO(km_secret) key = {0};
    KM_TRY(km_cluster_key_unwrap(offline->keyring, type, version, &key));
    if (key.len != 32)
        return km_fail(KM_DATA_LOSS, "the cluster's %s key has the wrong size", type);
    memcpy(out, key.data, key.len);
    return KM_SUCCESS;
}

km_status km_offline_unwrap_store_keys(km_offline *offline, const km_cluster_record *cluster, km_store_keys *out) {
    KM_TRY(unwrap_store_key(offline, KM_ROW_MAC_KEY, cluster->row_mac_key, out->row_mac));
    KM_TRY(unwrap_store_key(offline, KM_AUDIT_KEY, cluster->audit_key, out->audit));
    km_cluster_identify_keys(cluster, out);
    return KM_SUCCESS;
}

// A km_key_source, for a command that runs while another replaces the cluster's keys.
static KM_RESULT reload_store_keys(void *context, uint32_t generation, km_store_keys *out) {
    km_offline *offline = context;
    KM_TRY(km_offline_reload(offline));
    if (offline->keys.generation < generation)
        return km_fail(KM_UNAVAILABLE, "the database has lost the cluster's newest keys meanwhile");
    *out = offline->keys;
    return KM_SUCCESS;
}

km_status km_offline_take_store_keys(km_offline *offline) {
    KM_TRY(km_offline_unwrap_store_keys(offline, &offline->cluster, &offline->keys));
    if (offline->store) {
        km_store_set_keys(offline->store, &offline->keys);
        km_store_set_key_source(offline->store, reload_store_keys, offline);
    }
    return KM_SUCCESS;
}

km_status km_damaged_row_status(const Pb__SealedWrappingKey *row) {
    char id[2 * KM_ID_BYTES + 1], root_key_id[2 * KM_ID_BYTES + 1];
    km_hex_format((km_span){row->id.data, KM_MIN(row->id.len, KM_ID_BYTES)}, id);
    km_hex_format((km_span){row->root_key_id.data, KM_MIN(row->root_key_id.len, KM_ID_BYTES)}, root_key_id);
    return km_fail(KM_DATA_LOSS,
                   "the row of wrapping key %s under root key %s is damaged; 'kmsctl root-key add' of that root key, "
                   "with another as --root-key, mends it",
                   id, root_key_id);
}

km_status km_offline_damage(const km_offline *offline) {
    return offline->damaged_row_count > 0 ? km_damaged_row_status(offline->damaged_rows[0]) : KM_SUCCESS;
}

void km_offline_note_damage(km_cli *cli, const km_offline *offline) {
    cli->damage = km_offline_damage(offline);
}

static KM_RESULT unseal_rows(km_offline *offline) {
    const km_cluster_record *cluster = &offline->cluster;
    offline->damaged_rows = KM_ARENA_NEW(&offline->arena, const Pb__SealedWrappingKey *, cluster->wrapping_key_count);
    offline->damaged_row_count = 0;
    for (size_t i = 0; i < cluster->wrapping_key_count; i++) {
        const Pb__SealedWrappingKey *row = cluster->wrapping_keys[i];
        km_root_key *root = km_offline_find_root(offline, km_pb_span(row->root_key_id));
        if (!root)
            continue;
        km_status status = km_keyring_unseal(offline->keyring, root, km_pb_span(row->id), km_pb_span(row->sealed));
        if (status.code == KM_DATA_LOSS)
            offline->damaged_rows[offline->damaged_row_count++] = row;
        else
            KM_TRY(status);
    }
    return KM_SUCCESS;
}

// Fails if a damaged row is why the keyring lacks that wrapping key.
static KM_RESULT check_not_lost(const km_offline *offline, km_span id) {
    for (size_t i = 0; i < offline->damaged_row_count && !km_keyring_has(offline->keyring, id); i++)
        if (km_span_equal(km_pb_span(offline->damaged_rows[i]->id), id))
            return km_damaged_row_status(offline->damaged_rows[i]);
    return KM_SUCCESS;
}

km_status km_offline_unlock(km_offline *offline, const km_cluster_record *cluster) {
    offline->cluster = *cluster;
    km_keyring_free(&offline->keyring);
    KM_TRY(km_keyring_new(KM_SPAN(cluster->id), &offline->keyring));
    KM_TRY(unseal_rows(offline));
    KM_TRY(check_not_lost(offline, KM_SPAN(cluster->current_wrapping_key_id)));
    if (!km_keyring_has(offline->keyring, KM_SPAN(cluster->current_wrapping_key_id)))
        return km_fail(KM_PRECONDITION, "wrong root key: it is not one of this cluster's; give the one that workers "
                                        "use, or the recovery key");
    KM_TRY(km_keyring_set_current(offline->keyring, KM_SPAN(cluster->current_wrapping_key_id)));
    return km_offline_take_store_keys(offline);
}

km_status km_offline_reload(km_offline *offline) {
    km_cluster_record cluster;
    KM_TRY(km_store_load_cluster(offline->store, &offline->arena, &cluster));
    return km_offline_unlock(offline, &cluster);
}

km_root_key *km_offline_find_root(const km_offline *offline, km_span id) {
    for (size_t i = 0; i < offline->root_count; i++)
        if (km_span_equal(km_root_key_id(offline->roots[i]), id))
            return offline->roots[i];
    return NULL;
}

bool km_offline_opens_with(const km_offline *offline, km_span root_key_id) {
    for (size_t i = 0; i < offline->damaged_row_count; i++)
        if (km_span_equal(km_pb_span(offline->damaged_rows[i]->root_key_id), root_key_id))
            return false;
    const km_cluster_record *cluster = &offline->cluster;
    Pb__SealedWrappingKey **rows = cluster->wrapping_keys;
    for (size_t wanted = 0; wanted < cluster->wrapping_key_count; wanted++) {
        bool found = false;
        for (size_t i = 0; !found && i < cluster->wrapping_key_count; i++)
            found = km_span_equal(km_pb_span(rows[i]->id), km_pb_span(rows[wanted]->id)) &&
                    km_span_equal(km_pb_span(rows[i]->root_key_id), root_key_id);
        if (!found)
            return false;
    }
    return true;
}

km_status km_offline_open(km_cli *cli, km_offline *offline) {
    const char *const *locations = km_options_list(cli->options, "root-key");
    if (!locations[0])
        return km_cli_misuse(cli, "--root-key is required");
    KM_TRY(km_offline_open_roots(offline, locations));
    KM_TRY(km_offline_connect_as_is(offline, km_options_text(cli->options, "database-url")));
    KM_TRY(km_offline_reload(offline));
    km_offline_note_damage(cli, offline);
    return KM_SUCCESS;
}

km_status km_offline_put_sealed(km_offline *offline, km_span wrapping_key_id, km_root_key *root) {
    KM_AUTO(km_buffer) sealed = {0};
    KM_TRY(km_keyring_seal(offline->keyring, root, wrapping_key_id, &sealed));
    Pb__SealedWrappingKey row = PB__SEALED_WRAPPING_KEY__INIT;
    row.id = km_pb_bytes(wrapping_key_id);
    row.root_key_id = km_pb_bytes(km_root_key_id(root));
    row.sealed = km_pb_bytes(km_buffer_span(&sealed));
    return km_store_put_wrapping_key(offline->store, &row);
}

km_status km_offline_audit(km_offline *offline, const char *operation, const char *subject, const char *detail) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const struct passwd *user = getpwuid(getuid());
    Pb__AuditRecord record = PB__AUDIT_RECORD__INIT;
    record.namespace_ = KM_DEFAULT_NAMESPACE;
    record.principal = user ? km_arena_printf(&offline->arena, "(offline) %s", user->pw_name)
                            : km_arena_printf(&offline->arena, "(offline) uid %u", getuid());
    record.address = host;
    record.operation = operation;
    record.subject = subject;
    record.outcome = "ok";
    record.detail = detail;
    return km_store_audit(offline->store, &record);
}

void km_offline_free(km_offline *offline) {
    km_store_free(&offline->store);
    km_keyring_free(&offline->keyring);
    for (size_t i = 0; i < offline->root_count; i++)
        km_root_key_free(&offline->roots[i]);
    km_arena_free(&offline->arena);
    km_wipe(offline, sizeof *offline);
}
