#include "store/recovery.h"

#include "common/crypto/wrap.h"
#include "common/formats/encoding.h"
#include "store/audit_row.h"
#include "store/trims.h"
#include "store/version_row.h"

km_status km_store_restore_audit_record(km_row_batch *batch, const Pb__AuditRecord *record) {
    KM_AUTO(km_buffer) mac = {0};
    KM_TRY(km_hex_decode(km_span_of(record->mac), "audit record's MAC", &mac));
    return km_row_batch_add(
        batch, "audit_records", KM_AUDIT_COLUMNS,
        KM_VALUES(km_number_value((int64_t)record->sequence), km_number_value(record->time_us),
                  km_text_value(record->namespace_), km_text_value(record->principal), km_text_value(record->accessor),
                  km_text_value(record->address), km_text_value(record->operation), km_text_value(record->subject),
                  km_text_value(record->outcome), km_text_value(record->detail), km_bytes_value(km_buffer_span(&mac))));
}

km_status km_store_restore_audit_head(km_store *store, uint64_t sequence, km_span mac) {
    return km_sql(store, "UPDATE head SET audit_sequence = $1, audit_mac = $2",
                  KM_VALUES(km_number_value((int64_t)sequence), km_bytes_value(mac)), NULL);
}

#define ROWS_OF_KEY_IN(table) "SELECT " KM_VERSION_COLUMNS " FROM " table " WHERE key_id = $1 ORDER BY number LIMIT $2"

static KM_RESULT read_authentic_rows(km_store *store, const char *statement, const char *key_id, int64_t limit,
                                     km_arena *arena, km_version_list *out) {
    enum { NUMBER = 1, CREATE_TIME = 3, PUBLIC_KEY_PEM, RECORD };
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, KM_VALUES(km_text_value(key_id), km_number_value(limit)), &rows));
    out->versions = KM_ARENA_NEW(arena, Pb__KeyVersion *, rows.count);
    out->wrapped = KM_ARENA_NEW(arena, Pb__WrappedVersion *, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        if (km_row_check(store, KM_VERSION_MAC_TABLE, &rows, row, KM_VALUES(km_text_value(key_id))).code != KM_OK)
            continue;
        Pb__KeyVersion *version = km_pb_new(arena, &pb__key_version__descriptor);
        version->number = (uint32_t)km_rows_number(&rows, row, NUMBER);
        version->create_time = km_rows_number(&rows, row, CREATE_TIME);
        version->public_key_pem = km_rows_text(&rows, row, PUBLIC_KEY_PEM, arena);
        size_t index = out->count++;
        out->versions[index] = version;
        KM_TRY(km_rows_message(&rows, row, RECORD, &pb__wrapped_version__descriptor, arena, &out->wrapped[index]));
    }
    return KM_SUCCESS;
}

km_status km_store_read_key_remains(km_store *store, const char *id, km_arena *arena, km_key_remains *out) {
    *out = (km_key_remains){0};
    // The key's row is decoded before its versions are checked.
    km_status status = km_store_read_key_by_id(store, id, arena, &out->stored);
    if (status.code != KM_NOT_FOUND && status.code != KM_DATA_LOSS)
        KM_TRY(status);
    out->whole = status.code == KM_OK;
    if (out->stored.key && strcmp(out->stored.key->id, id) != 0)
        out->stored.key = NULL;

    KM_TRY(read_authentic_rows(store, ROWS_OF_KEY_IN("key_versions"), id, KM_MAX_KEY_VERSIONS, arena, &out->available));
    return read_authentic_rows(store, ROWS_OF_KEY_IN("trimmed_versions"), id, KM_MAX_TRIMMED_VERSIONS, arena,
                               &out->trimmed);
}

km_status km_store_drop_trimmed_public_key(km_store *store, const Pb__WrappedVersion *public_only) {
    return km_sql(store, "DELETE FROM trimmed_versions WHERE id = $1",
                  KM_VALUES(km_bytes_value(km_pb_span(public_only->version_id))), NULL);
}

// A wrap holds its wrapping key's id in the clear, and 16 random bytes are nowhere else in a record by chance.
km_status km_store_list_keys_to_rewrap(km_store *store, km_span wrapping_key_id, const char *after_id, size_t limit,
                                       km_arena *arena, const char ***ids, size_t *count) {
#define TO_REWRAP_IN(table)                                                                                          \
    "(SELECT DISTINCT key_id FROM " table " WHERE key_id > $2 AND position($1 IN record) = 0 ORDER BY key_id LIMIT " \
    "$3)"
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(
        store, TO_REWRAP_IN("key_versions") " UNION " TO_REWRAP_IN("trimmed_versions") " ORDER BY key_id LIMIT $3",
        KM_VALUES(km_bytes_value(wrapping_key_id), km_text_value(after_id), km_number_value((int64_t)limit)), &rows));
    *ids = km_rows_texts(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_drop_unused_wrapping_keys(km_store *store, int64_t *kept) {
#define NOT_CURRENT "id <> (SELECT current_wrapping_key_id FROM cluster)"
#define UNUSED_IN(table) " AND NOT EXISTS (SELECT FROM " table " WHERE position(w.id IN record) > 0)"
// A record that names no wrapping key has a damaged id, and may need any of them once it is repaired.
#define NO_STRAY_IN(table)                \
    " AND NOT EXISTS (SELECT FROM " table \
    " WHERE NOT EXISTS (SELECT FROM wrapping_keys k WHERE position(k.id IN record) > 0))"
#define NOT_NEEDED_BY(table) UNUSED_IN(table) NO_STRAY_IN(table)
    KM_TRY(km_store_note_change(store, KM_CHANGED_CLUSTER, "", ""));
    KM_TRY(km_sql(store,
                  "DELETE FROM wrapping_keys w WHERE " NOT_CURRENT NOT_NEEDED_BY("key_versions")
                      NOT_NEEDED_BY("trimmed_versions") UNUSED_IN("card_removals") NOT_NEEDED_BY("card_enrolments")
                          NOT_NEEDED_BY("cluster_keys"),
                  NULL, NULL));
    return km_sql_number(store, "SELECT count(DISTINCT id) FROM wrapping_keys WHERE " NOT_CURRENT, NULL, kept);
}

km_status km_store_check_wrapping_key(km_store *store, const Pb__WrappedVersion *version) {
    km_span id;
    int64_t rows = 0;
    KM_TRY(km_wrap_wrapping_key_id(km_pb_span(version->wrapped), &id));
    KM_TRY(
        km_sql_number(store, "SELECT count(*) FROM wrapping_keys WHERE id = $1", KM_VALUES(km_bytes_value(id)), &rows));
    return rows > 0 ? KM_SUCCESS : km_fail(KM_ABORTED, "the wrapping key was replaced meanwhile; try again");
}
