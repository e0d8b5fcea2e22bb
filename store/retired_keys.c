#include "store/retired_keys.h"

#include "common/crypto/aead.h"
#include "store/row_mac.h"

#define COLUMNS "generation, retire_time, last_audit_sequence, sealed"
// Rows that an intruder planted above the last possible generation must not use up the limit.
#define LIST_WHERE(condition)                                                            \
    "SELECT " COLUMNS " FROM retired_cluster_keys WHERE generation <= $1 AND " condition \
    " ORDER BY generation DESC LIMIT $1"

static KM_RESULT list(km_store *store, const char *statement, km_arena *arena, km_retired_rows *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, KM_VALUES(km_number_value(KM_MAX_KEY_GENERATIONS)), &rows));
    *out = (km_retired_rows){.rows = KM_ARENA_NEW(arena, km_retired_row, rows.count), .count = rows.count};
    for (size_t row = 0; row < rows.count; row++)
        out->rows[row] = (km_retired_row){.generation = km_rows_number(&rows, row, 0),
                                          .retire_time = km_rows_number(&rows, row, 1),
                                          .last_audit_sequence = km_rows_number(&rows, row, 2),
                                          .sealed = km_arena_copy(arena, km_rows_span(&rows, row, 3))};
    return KM_SUCCESS;
}

km_status km_store_list_retired_keys(km_store *store, km_arena *arena, km_retired_rows *out) {
    return list(store, LIST_WHERE("true"), arena, out);
}

km_status km_store_list_recently_retired_keys(km_store *store, km_arena *arena, km_retired_rows *out) {
    return list(store,
                LIST_WHERE("generation >= (SELECT min(generation) FROM retired_cluster_keys"
                           " WHERE retire_time >= (SELECT min(create_time) FROM replies))"),
                arena, out);
}

km_status km_store_put_retired_keys(km_store *store, const km_retired_row *row) {
    KM_TRY(km_store_require_schema(store));
    KM_TRY(km_sql(store, "UPDATE head SET keys_replaced = true, checked_revision = revision", NULL, NULL));
    // A row that is there already was not written by Keymill, and must not stand in the way of a recovery.
    return km_sql(store,
                  "INSERT INTO retired_cluster_keys (" COLUMNS ") VALUES ($1, $2, $3, $4) "
                  "ON CONFLICT (generation) DO UPDATE SET (" COLUMNS ") = ($1, $2, $3, $4)",
                  KM_VALUES(km_number_value(row->generation), km_number_value(row->retire_time),
                            km_number_value(row->last_audit_sequence), km_bytes_value(row->sealed)),
                  NULL);
}

// The key depends on both of the next keys and on the row's numbers, so opening the row authenticates all of those.
static KM_RESULT derive_sealing_key(const km_store_keys *next, const km_retired_row *row, km_secret *out) {
    *out = km_secret_new(KM_MAC_BYTES);
    return km_mac_values(next->row_mac, "keymill retired keys v1",
                         KM_VALUES(km_bytes_value(KM_SPAN(next->audit)), km_number_value(row->generation),
                                   km_number_value(row->retire_time), km_number_value(row->last_audit_sequence)),
                         out->data);
}

km_status km_retired_keys_seal(const km_store_keys *retired, const km_store_keys *next, km_arena *arena,
                               km_retired_row *row) {
    row->generation = retired->generation;
    KM_AUTO(km_secret) key = {0};
    KM_TRY(derive_sealing_key(next, row, &key));

    KM_AUTO(km_buffer) plaintext = {0};
    KM_AUTO(km_buffer) sealed = {0};
    km_buffer_append(&plaintext, KM_SPAN(retired->row_mac));
    km_buffer_append(&plaintext, KM_SPAN(retired->audit));
    KM_TRY(km_aead_seal(km_secret_span(&key), (km_span){0}, km_buffer_span(&plaintext), &sealed));
    row->sealed = km_arena_copy(arena, km_buffer_span(&sealed));
    return KM_SUCCESS;
}

static bool open_row(const km_retired_row *row, const km_store_keys *next, km_retired_keys *out) {
    KM_AUTO(km_secret) key = {0};
    KM_AUTO(km_buffer) plaintext = {0};
    km_store_keys *keys = &out->keys;
    if (derive_sealing_key(next, row, &key).code != KM_OK ||
        km_aead_open(km_secret_span(&key), (km_span){0}, row->sealed, &plaintext).code != KM_OK ||
        plaintext.len != sizeof keys->row_mac + sizeof keys->audit)
        return false;

    memcpy(keys->row_mac, plaintext.data, sizeof keys->row_mac);
    memcpy(keys->audit, plaintext.data + sizeof keys->row_mac, sizeof keys->audit);
    keys->generation = (uint32_t)row->generation;
    out->retire_time = row->retire_time;
    out->last_audit_sequence = row->last_audit_sequence;
    return true;
}

km_key_history km_key_history_open(const km_retired_rows *rows, const km_store_keys *current, km_arena *arena) {
    km_key_history history = {.retired = KM_ARENA_NEW(arena, km_retired_keys, rows->count)};
    const km_store_keys *next = current;
    for (size_t i = 0; i < rows->count; i++) {
        const km_retired_row *row = &rows->rows[i];
        if (row->generation == (int64_t)next->generation - 1 && open_row(row, next, &history.retired[history.count]))
            next = &history.retired[history.count++].keys;
    }
    if (next->generation > 1)
        history.fault = km_fail(KM_DATA_LOSS,
                                "the cluster's retired keys of generation %u are missing from the table "
                                "'retired_cluster_keys', or were changed outside Keymill",
                                next->generation - 1);
    return history;
}

const km_retired_keys *km_key_history_find(const km_key_history *history, uint32_t generation) {
    for (size_t i = 0; i < history->count; i++)
        if (history->retired[i].keys.generation == generation)
            return &history->retired[i];
    return NULL;
}
