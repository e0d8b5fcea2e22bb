// The rows of the table "key_versions".
#include "store/certificate_chains.h"
#include "store/key_uses.h"
#include "store/maintenance.h"
#include "store/version_row.h"

enum { KEY_ID, NUMBER, CREATE_TIME = 3, PUBLIC_KEY_PEM, RECORD, ENCRYPTIONS = 7 };

km_status km_store_put_version(km_store *store, const char *key_id, const Pb__KeyVersion *version,
                               const Pb__WrappedVersion *wrapped) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(wrapped, &record);
    km_value id = km_bytes_value(km_pb_span(wrapped->version_id));
    KM_TRY(km_row_write(store, KM_VERSION_MAC_TABLE,
                        "INSERT INTO key_versions (" KM_VERSION_COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7) "
                        "ON CONFLICT (id) DO UPDATE SET (" KM_VERSION_COLUMNS ") = ($1, $2, $3, $4, $5, $6, $7)",
                        KM_VERSION_VALUES(key_id, version, wrapped, &record)));
    if (version->encryptions == 0)
        return KM_SUCCESS;
    return km_sql(store, "UPDATE key_versions SET encryptions = greatest(encryptions, $2) WHERE id = $1",
                  KM_VALUES(id, km_number_value((int64_t)version->encryptions)), NULL);
}

km_status km_store_batch_version(km_row_batch *batch, const char *key_id, const Pb__KeyVersion *version,
                                 const Pb__WrappedVersion *wrapped) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(wrapped, &record);
    return km_row_batch_add_with_mac(batch, "key_versions", KM_VERSION_ROW,
                                     KM_VERSION_VALUES(key_id, version, wrapped, &record),
                                     KM_VALUES(km_number_value((int64_t)version->encryptions)));
}

km_status km_store_succeed_version(km_store *store, const Pb__WrappedVersion *public_only,
                                   const Pb__WrappedVersion *successor) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "UPDATE key_versions SET id = $2 WHERE id = $1 RETURNING number",
                  KM_VALUES(km_bytes_value(km_pb_span(public_only->version_id)),
                            km_bytes_value(km_pb_span(successor->version_id))),
                  &rows));
    if (rows.count == 0)
        return km_fail(KM_ABORTED, "version %u was trimmed, or given its private key, meanwhile", public_only->number);
    return KM_SUCCESS;
}

km_status km_version_rows_wrong(const Pb__Key *key) {
    return km_fail(KM_DATA_LOSS,
                   "key '%s': its versions fail authentication: rows were added or removed outside Keymill; "
                   "restore them from a backup",
                   key->name);
}

// The part of a result that belongs to one key.
typedef struct {
    const km_rows *rows;
    size_t start, count;
} row_range;

static KM_RESULT decode_range(km_store *store, const Pb__Key *key, row_range range, uint32_t first, uint32_t last,
                              km_arena *arena, km_version_list *out) {
    const km_rows *rows = range.rows;
    km_version_list list = {.versions = KM_ARENA_NEW(arena, Pb__KeyVersion *, range.count),
                            .wrapped = KM_ARENA_NEW(arena, Pb__WrappedVersion *, range.count),
                            .count = range.count};
    uint64_t lowest = first;
    for (size_t i = 0; i < range.count; i++) {
        size_t row = range.start + i;
        km_status status = km_row_check(store, KM_VERSION_MAC_TABLE, rows, row, KM_VALUES(km_text_value(key->id)));
        if (status.code != KM_OK)
            return km_fail(status.code, "key '%s': %s", key->name, status.message);

        Pb__KeyVersion *version = km_pb_new(arena, &pb__key_version__descriptor);
        list.versions[i] = version;
        version->number = (uint32_t)km_rows_number(rows, row, NUMBER);
        version->create_time = km_rows_number(rows, row, CREATE_TIME);
        version->public_key_pem = km_rows_text(rows, row, PUBLIC_KEY_PEM, arena);
        version->encryptions = (uint64_t)km_rows_number(rows, row, ENCRYPTIONS);
        if (version->number < lowest || version->number > last)
            return km_version_rows_wrong(key);
        lowest = version->number + UINT64_C(1);
        KM_TRY(km_rows_message(rows, row, RECORD, &pb__wrapped_version__descriptor, arena, &list.wrapped[i]));
        version->public_only = list.wrapped[i]->public_only;
    }
    *out = list;
    return KM_SUCCESS;
}

km_status km_version_rows_decode(km_store *store, const Pb__Key *key, const km_rows *rows, uint32_t first,
                                 uint32_t last, km_arena *arena, km_version_list *out) {
    return decode_range(store, key, (row_range){rows, 0, rows->count}, first, last, arena, out);
}

static KM_RESULT take_all_versions(km_store *store, row_range range, km_arena *arena, km_stored_key *stored) {
    Pb__Key *key = stored->key;
    if (range.count != stored->version_count)
        return km_version_rows_wrong(key);
    km_version_list list;
    KM_TRY(decode_range(store, key, range, key->min_available_version, key->latest_version, arena, &list));
    key->versions = list.versions;
    key->n_versions = list.count;
    stored->versions = list.wrapped;
    return KM_SUCCESS;
}

km_status km_store_load_versions(km_store *store, km_arena *arena, km_stored_key *stored) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " KM_VERSION_ROW " FROM key_versions WHERE key_id = $1 ORDER BY number LIMIT $2",
                  KM_VALUES(km_text_value(stored->key->id), km_number_value(KM_MAX_KEY_VERSIONS + 1)), &rows));
    return take_all_versions(store, (row_range){&rows, 0, rows.count}, arena, stored);
}

km_status km_store_load_versions_of_keys(km_store *store, km_stored_key *const *keys, size_t count, km_arena *arena) {
    const char **ids = KM_ARENA_NEW(arena, const char *, count);
    int64_t *limits = KM_ARENA_NEW(arena, int64_t, count);
    for (size_t i = 0; i < count; i++) {
        ids[i] = keys[i]->key->id;
        limits[i] = (int64_t)keys[i]->version_count + 1; // One more shows a row that was added.
    }
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " KM_VERSION_ROW " FROM unnest($1, $2) WITH ORDINALITY AS asked (asked_id, most, place),"
                  " LATERAL (SELECT * FROM key_versions WHERE key_id = asked_id ORDER BY number LIMIT most) v"
                  " ORDER BY place, number",
                  KM_VALUES(km_text_array_value(ids, count, arena), km_number_array_value(limits, count, arena)),
                  &rows));

    for (size_t i = 0, row = 0; i < count; i++) {
        size_t start = row;
        while (row < rows.count && km_span_is(km_rows_span(&rows, row, KEY_ID), ids[i]))
            row++;
        KM_TRY(take_all_versions(store, (row_range){&rows, start, row - start}, arena, keys[i]));
    }
    return KM_SUCCESS;
}

km_status km_store_read_versions(km_store *store, const Pb__Key *key, uint32_t first, km_arena *arena,
                                 km_version_list *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " KM_VERSION_ROW " FROM key_versions WHERE key_id = $1 AND number BETWEEN $2 AND $3"
                  " ORDER BY number LIMIT $4",
                  KM_VALUES(km_text_value(key->id), km_number_value(first), km_number_value(key->latest_version),
                            km_number_value(KM_MAX_KEY_VERSIONS)),
                  &rows));
    return km_version_rows_decode(store, key, &rows, first, key->latest_version, arena, out);
}

km_status km_store_read_latest_encryptions(km_store *store, const Pb__Key *key, uint64_t *out) {
    int64_t count = 0;
    KM_TRY(km_sql_number(store,
                         "SELECT coalesce((SELECT encryptions FROM key_versions WHERE key_id = $1 AND number = $2), 0)",
                         KM_VALUES(km_text_value(key->id), km_number_value(key->latest_version)), &count));
    *out = (uint64_t)count;
    return KM_SUCCESS;
}

km_status km_version_rows_destroy(km_store *store, const Pb__Key *key, const char *statement, const km_value *values) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, values, &rows));
    KM_TRY(km_store_remove_unused_chains(store, key->id));
    if (strcmp(key->backend, KM_SOFTWARE_BACKEND) == 0)
        return KM_SUCCESS;
    for (size_t row = 0; row < rows.count; row++) {
        km_status status = km_row_check(store, KM_VERSION_MAC_TABLE, &rows, row, KM_VALUES(km_text_value(key->id)));
        // A forged row could name another key's object, so its object stays, and 'kmsctl card list' shows it.
        if (status.code == KM_DATA_LOSS)
            continue;
        KM_TRY(status);
        KM_AUTO(km_arena) arena = {0};
        Pb__WrappedVersion *version = NULL;
        KM_TRY(km_rows_message(&rows, row, RECORD, &pb__wrapped_version__descriptor, &arena, &version));
        KM_TRY(km_store_queue_card_removal(store, version));
    }
    return KM_SUCCESS;
}

km_status km_store_destroy_versions(km_store *store, km_stored_key *stored) {
    stored->version_count = 0;
    KM_TRY(km_store_forget_uses(store, stored->key->id));
    return km_version_rows_destroy(store, stored->key,
                                   "DELETE FROM key_versions WHERE key_id = $1 RETURNING " KM_VERSION_ROW,
                                   KM_VALUES(km_text_value(stored->key->id)));
}
