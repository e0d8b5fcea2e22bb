// The rows of the table "key_versions".
#include "store/keys.h"
#include "store/maintenance.h"
#include "store/row_mac.h"

#define COLUMNS "key_id, number, id, create_time, public_key_pem, record, mac"
enum { NUMBER = 1, CREATE_TIME = 3, PUBLIC_KEY_PEM, RECORD, ENCRYPTIONS = 7 };

// The columns before the MAC.
#define VERSION_VALUES(key_id, version, wrapped, record)                                                  \
    KM_VALUES(km_text_value(key_id), km_number_value((version)->number),                                  \
              km_bytes_value(km_pb_span((wrapped)->version_id)), km_number_value((version)->create_time), \
              km_text_value((version)->public_key_pem), km_bytes_value(km_buffer_span(record)))

km_status km_store_put_version(km_store *store, const char *key_id, const Pb__KeyVersion *version,
                               const Pb__WrappedVersion *wrapped) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(wrapped, &record);
    km_value id = km_bytes_value(km_pb_span(wrapped->version_id));
    KM_TRY(km_row_write(store, "key_versions",
                        "INSERT INTO key_versions (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7) "
                        "ON CONFLICT (id) DO UPDATE SET (" COLUMNS ") = ($1, $2, $3, $4, $5, $6, $7)",
                        VERSION_VALUES(key_id, version, wrapped, &record)));
    if (version->encryptions == 0)
        return KM_SUCCESS;
    return km_sql(store, "UPDATE key_versions SET encryptions = greatest(encryptions, $2) WHERE id = $1",
                  KM_VALUES(id, km_number_value((int64_t)version->encryptions)), NULL);
}

km_status km_store_batch_version(km_row_batch *batch, const char *key_id, const Pb__KeyVersion *version,
                                 const Pb__WrappedVersion *wrapped) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(wrapped, &record);
    return km_row_batch_add_with_mac(batch, "key_versions", COLUMNS ", encryptions",
                                     VERSION_VALUES(key_id, version, wrapped, &record),
                                     KM_VALUES(km_number_value((int64_t)version->encryptions)));
}

static km_status wrong_versions(const Pb__Key *key) {
    return km_fail(KM_DATA_LOSS,
                   "key '%s': its versions fail authentication: rows were added or removed outside Keymill; "
                   "restore them from a backup",
                   key->name);
}

km_status km_store_load_versions(km_store *store, km_arena *arena, km_stored_key *stored) {
    Pb__Key *key = stored->key;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS ", encryptions FROM key_versions WHERE key_id = $1 ORDER BY number LIMIT $2",
                  KM_VALUES(km_text_value(key->id), km_number_value(KM_MAX_KEY_VERSIONS + 1)), &rows));
    if (rows.count != stored->version_count)
        return wrong_versions(key);
    key->versions = KM_ARENA_NEW(arena, Pb__KeyVersion *, rows.count);
    stored->versions = KM_ARENA_NEW(arena, Pb__WrappedVersion *, rows.count);
    uint64_t lowest = key->min_available_version;
    for (size_t row = 0; row < rows.count; row++) {
        km_status status = km_row_check(store, "key_versions", &rows, row, KM_VALUES(km_text_value(key->id)));
        if (status.code != KM_OK)
            return km_fail(status.code, "key '%s': %s", key->name, status.message);
        Pb__KeyVersion *version = key->versions[row] = km_pb_new(arena, &pb__key_version__descriptor);
        version->number = (uint32_t)km_rows_number(&rows, row, NUMBER);
        version->create_time = km_rows_number(&rows, row, CREATE_TIME);
        version->public_key_pem = km_rows_text(&rows, row, PUBLIC_KEY_PEM, arena);
        version->encryptions = (uint64_t)km_rows_number(&rows, row, ENCRYPTIONS);
        if (version->number < lowest || version->number > key->latest_version)
            return wrong_versions(key);
        lowest = version->number + UINT64_C(1);
        KM_TRY(km_rows_message(&rows, row, RECORD, &pb__wrapped_version__descriptor, arena, &stored->versions[row]));
    }
    key->n_versions = rows.count;
    return KM_SUCCESS;
}

km_status km_store_drop_versions(km_store *store, km_stored_key *stored, uint64_t below) {
    Pb__Key *key = stored->key;
    for (; key->n_versions > 0 && key->versions[0]->number < below; key->n_versions--, key->versions++) {
        const Pb__WrappedVersion *dropped = *stored->versions++;
        if (strcmp(dropped->backend, KM_SOFTWARE_BACKEND) != 0)
            KM_TRY(km_store_queue_card_removal(store, dropped));
    }
    stored->version_count = (uint32_t)key->n_versions;
    return km_sql(store, "DELETE FROM key_versions WHERE key_id = $1 AND number < $2",
                  KM_VALUES(km_text_value(key->id), km_number_value((int64_t)below)), NULL);
}
