#include "store/cluster.h"

#include <openssl/crypto.h>

#include "store/revoked_certificates.h"
#include "store/row_mac.h"

static km_value id_value(const uint8_t id[KM_ID_BYTES]) {
    return km_bytes_value((km_span){id, KM_ID_BYTES});
}

static KM_RESULT read_id(const km_rows *rows, size_t row, int column, uint8_t out[KM_ID_BYTES]) {
    km_span id = km_rows_span(rows, row, column);
    if (id.len != KM_ID_BYTES)
        return km_fail(KM_DATA_LOSS, "the database holds a damaged id; restore it from a backup");
    memcpy(out, id.data, KM_ID_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT change_cluster(km_store *store, const char *statement, const km_value *values) {
    KM_TRY(km_store_note_change(store, KM_CHANGED_CLUSTER, "", ""));
    return km_sql(store, statement, values, NULL);
}

static KM_RESULT load_wrapping_keys(km_store *store, km_arena *arena, km_cluster_record *cluster) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT id, root_key_id, sealed FROM wrapping_keys ORDER BY id, root_key_id", NULL, &rows));
    cluster->wrapping_keys = KM_ARENA_NEW(arena, Pb__SealedWrappingKey *, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        Pb__SealedWrappingKey *key = km_pb_new(arena, &pb__sealed_wrapping_key__descriptor);
        key->id = km_rows_bytes(&rows, row, 0, arena);
        key->root_key_id = km_rows_bytes(&rows, row, 1, arena);
        key->sealed = km_rows_bytes(&rows, row, 2, arena);
        cluster->wrapping_keys[cluster->wrapping_key_count++] = key;
    }
    return KM_SUCCESS;
}

// The MACs cannot be checked yet, since one of these is their key. Each wrap authenticates what its key is for.
static KM_RESULT load_own_keys(km_store *store, km_arena *arena, km_cluster_record *cluster) {
    const struct {
        const char *type;
        Pb__WrappedVersion **version;
    } wanted[] = {{.type = "row-mac", .version = &cluster->row_mac_key},
                  {.type = "audit", .version = &cluster->audit_key},
                  {.type = "backup", .version = &cluster->backup_key},
                  {.type = "import", .version = &cluster->import_key}};
    KM_AUTO(km_rows) rows = {0};
    enum { PURPOSE, RECORD, PUBLIC_KEY_PEM, MAC };
    KM_TRY(km_sql(store, "SELECT purpose, record, public_key_pem, mac FROM cluster_keys", NULL, &rows));

    for (size_t row = 0; row < rows.count; row++)
        if (km_span_is(km_rows_span(&rows, row, PURPOSE), "row-mac")) {
            cluster->row_mac_row.public_key_pem = km_arena_copy(arena, km_rows_span(&rows, row, PUBLIC_KEY_PEM));
            cluster->row_mac_row.record = km_arena_copy(arena, km_rows_span(&rows, row, RECORD));
            cluster->row_mac_row.mac = km_arena_copy(arena, km_rows_span(&rows, row, MAC));
        }

    for (size_t i = 0; i < KM_COUNT(wanted); i++) {
        for (size_t row = 0; row < rows.count; row++)
            if (km_span_is(km_rows_span(&rows, row, PURPOSE), wanted[i].type))
                KM_TRY(km_rows_message(&rows, row, RECORD, &pb__wrapped_version__descriptor, arena, wanted[i].version));
        if (!*wanted[i].version || strcmp((*wanted[i].version)->type, wanted[i].type) != 0)
            return km_fail(KM_DATA_LOSS, "the database has lost the cluster's %s key; restore it from a backup",
                           wanted[i].type);
        // The wrap authenticates the number, so a key that was replaced cannot be put back beside the new ones.
        if ((*wanted[i].version)->number != cluster->row_mac_key->number)
            return km_fail(KM_DATA_LOSS,
                           "the cluster's %s key is not of the same generation as its row-mac key: the table "
                           "'cluster_keys' was changed outside Keymill; keep this database, and restore a backup into "
                           "an empty one",
                           wanted[i].type);
    }
    return km_store_list_retired_keys(store, arena, &cluster->retired_keys);
}

km_status km_store_load_cluster(km_store *store, km_arena *arena, km_cluster_record *out) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT id, current_wrapping_key_id FROM cluster", NULL, &rows));
    if (rows.count == 0)
        return km_fail(KM_PRECONDITION, "the database holds no cluster yet; run 'kmsctl init' for a new one, or "
                                        "'kmsctl restore' for one that was lost");

    km_cluster_record cluster = {0};
    KM_TRY(read_id(&rows, 0, 0, cluster.id));
    KM_TRY(read_id(&rows, 0, 1, cluster.current_wrapping_key_id));
    KM_TRY(load_wrapping_keys(store, arena, &cluster));
    KM_TRY(load_own_keys(store, arena, &cluster));
    KM_TRY(km_store_list_revoked_fingerprints(store, arena, &cluster.revoked_fingerprints, &cluster.revoked_count));
    *out = cluster;
    return KM_SUCCESS;
}

void km_cluster_identify_keys(const km_cluster_record *cluster, km_store_keys *keys) {
    km_span id = km_pb_span(cluster->row_mac_key->version_id);
    keys->generation = cluster->row_mac_key->number;
    memset(keys->id, 0, sizeof keys->id);
    if (id.len == sizeof keys->id)
        memcpy(keys->id, id.data, id.len);
}

km_status km_cluster_check_row_mac_key(const km_cluster_record *cluster, const uint8_t key[32]) {
    uint8_t mac[KM_MAC_BYTES];
    KM_TRY(km_row_mac(key, "cluster_keys",
                      KM_VALUES(km_text_value("row-mac"), km_bytes_value(cluster->row_mac_row.public_key_pem),
                                km_bytes_value(cluster->row_mac_row.record)),
                      mac));
    km_span stored = cluster->row_mac_row.mac;
    if (stored.len != sizeof mac || CRYPTO_memcmp(stored.data, mac, sizeof mac) != 0)
        return km_fail(KM_PRECONDITION, "the row-MAC key does not authenticate its row in the table 'cluster_keys': "
                                        "it is not this cluster's, or the row was changed outside Keymill");
    return KM_SUCCESS;
}

km_status km_store_has_cluster(km_store *store, bool *out) {
    int64_t count = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM cluster", NULL, &count));
    *out = count > 0;
    return KM_SUCCESS;
}

km_status km_store_put_cluster(km_store *store, const uint8_t id[KM_ID_BYTES],
                               const uint8_t current_wrapping_key_id[KM_ID_BYTES]) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "INSERT INTO cluster (id, current_wrapping_key_id, create_time) VALUES ($1, $2, " KM_SQL_NOW ") "
                  "ON CONFLICT (only_row) DO UPDATE SET current_wrapping_key_id = $2 WHERE cluster.id = $1",
                  KM_VALUES(id_value(id), id_value(current_wrapping_key_id)), &rows));
    if (rows.count == 0)
        return km_fail(KM_EXISTS, "the database holds another cluster");
    return km_store_note_change(store, KM_CHANGED_CLUSTER, "", "");
}

km_status km_store_put_root_key(km_store *store, const uint8_t id[KM_ID_BYTES], const char *kind) {
    return change_cluster(
        store, "INSERT INTO root_keys (id, kind, create_time) VALUES ($1, $2, " KM_SQL_NOW ") ON CONFLICT DO NOTHING",
        KM_VALUES(id_value(id), km_text_value(kind)));
}

km_status km_store_delete_root_key(km_store *store, const uint8_t id[KM_ID_BYTES]) {
    return change_cluster(store, "DELETE FROM root_keys WHERE id = $1", KM_VALUES(id_value(id)));
}

km_status km_store_list_root_keys(km_store *store, km_arena *arena, km_root_key_record **out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT id, kind, create_time FROM root_keys ORDER BY create_time, id", NULL, &rows));
    km_root_key_record *keys = KM_ARENA_NEW(arena, km_root_key_record, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        KM_TRY(read_id(&rows, row, 0, keys[row].id));
        keys[row].kind = km_rows_text(&rows, row, 1, arena);
        keys[row].create_time = km_rows_number(&rows, row, 2);
    }
    *out = keys;
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_put_wrapping_key(km_store *store, const Pb__SealedWrappingKey *key) {
    return change_cluster(store,
                          "INSERT INTO wrapping_keys (id, root_key_id, sealed) VALUES ($1, $2, $3) "
                          "ON CONFLICT (id, root_key_id) DO UPDATE SET sealed = $3",
                          KM_VALUES(km_bytes_value(km_pb_span(key->id)), km_bytes_value(km_pb_span(key->root_key_id)),
                                    km_bytes_value(km_pb_span(key->sealed))));
}

km_status km_store_put_cluster_key(km_store *store, const Pb__WrappedVersion *version, const char *public_key_pem) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(version, &record);
    KM_TRY(km_store_note_change(store, KM_CHANGED_CLUSTER, "", ""));
    return km_row_write(store, "cluster_keys",
                        "INSERT INTO cluster_keys (purpose, public_key_pem, record, mac) VALUES ($1, $2, $3, $4) "
                        "ON CONFLICT (purpose) DO UPDATE SET public_key_pem = $2, record = $3, mac = $4",
                        KM_VALUES(km_text_value(version->type), km_text_value(public_key_pem),
                                  km_bytes_value(km_buffer_span(&record))));
}

km_status km_store_find_cluster_key(km_store *store, const char *type, km_arena *arena, Pb__WrappedVersion **version,
                                    const char **public_key_pem) {
    KM_AUTO(km_rows) rows = {0};
    const km_value *purpose = KM_VALUES(km_text_value(type));
    KM_TRY(km_sql(store, "SELECT purpose, public_key_pem, record, mac FROM cluster_keys WHERE purpose = $1", purpose,
                  &rows));
    if (rows.count == 0)
        return km_fail(KM_DATA_LOSS, "the database has lost the cluster's %s key; restore it from a backup", type);
    KM_TRY(km_row_check(store, "cluster_keys", &rows, 0, purpose));
    *public_key_pem = km_rows_text(&rows, 0, 1, arena);
    return km_rows_message(&rows, 0, 2, &pb__wrapped_version__descriptor, arena, version);
}
