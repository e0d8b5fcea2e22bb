#include "store/key_uses.h"

#include <stdlib.h>

#include "store/sql.h"

static km_row_batch *new_batch(km_store *store) {
    return km_row_batch_new_upsert(store, "ON CONFLICT (key_id, number) DO UPDATE SET use_time = excluded.use_time"
                                          " WHERE key_uses.use_time < excluded.use_time");
}

static KM_RESULT add_use(km_row_batch *batch, const char *key_id, uint32_t number, int64_t time) {
    if (time == 0)
        return KM_SUCCESS;
    return km_row_batch_add(batch, "key_uses", "key_id, number, use_time",
                            KM_VALUES(km_text_value(key_id), km_number_value(number), km_number_value(time)));
}

static int compare_uses(const void *left, const void *right) {
    const km_key_use *a = left, *b = right;
    int by_key = strcmp(a->key_id, b->key_id);
    return by_key ? by_key : (a->number > b->number) - (a->number < b->number);
}

km_status km_store_record_uses(km_store *store, km_key_use *uses, size_t count) {
    // Every coordinator locks the rows in this order, so no two deadlock.
    qsort(uses, count, sizeof *uses, compare_uses);
    KM_AUTO(km_transaction) transaction = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_DURABLE, &transaction));
    // These writes come all the time, and are not worth waiting for a disk or a standby.
    KM_TRY(km_sql_script(store, "SET LOCAL synchronous_commit = off", NULL));

    KM_AUTO_PTR(km_row_batch) batch = new_batch(store);
    for (size_t i = 0; i < count; i++)
        KM_TRY(add_use(batch, uses[i].key_id, uses[i].number, uses[i].time));
    KM_TRY(km_row_batch_send(batch));
    return km_transaction_commit(&transaction);
}

static KM_RESULT add_versions(km_row_batch *batch, const char *key_id, km_version_list list) {
    for (size_t i = 0; i < list.count; i++)
        KM_TRY(add_use(batch, key_id, list.versions[i]->number, list.versions[i]->last_use_time));
    return KM_SUCCESS;
}

km_status km_store_put_last_uses(km_store *store, const km_stored_key *stored) {
    KM_AUTO_PTR(km_row_batch) batch = new_batch(store);
    // The key's time need not be that of any of its versions, so it gets a row under the number 0.
    KM_TRY(add_use(batch, stored->key->id, 0, stored->key->last_use_time));
    KM_TRY(add_versions(batch, stored->key->id, stored->trimmed));
    KM_TRY(add_versions(batch, stored->key->id, km_stored_key_versions(stored)));
    return km_row_batch_send(batch);
}

km_status km_store_forget_uses(km_store *store, const char *key_id) {
    return km_sql(store, "DELETE FROM key_uses WHERE key_id = $1", KM_VALUES(km_text_value(key_id)), NULL);
}

// The rows and the versions are both in the order of their numbers.
static void fill_versions(const km_rows *rows, km_version_list list) {
    size_t row = 0;
    for (size_t i = 0; i < list.count; i++) {
        while (row < rows->count && km_rows_number(rows, row, 0) < list.versions[i]->number)
            row++;
        if (row < rows->count && km_rows_number(rows, row, 0) == list.versions[i]->number)
            list.versions[i]->last_use_time = km_rows_number(rows, row, 1);
    }
}

km_status km_store_load_last_uses(km_store *store, km_stored_key *stored) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT number, use_time FROM key_uses WHERE key_id = $1 ORDER BY number",
                  KM_VALUES(km_text_value(stored->key->id)), &rows));
    for (size_t row = 0; row < rows.count; row++)
        stored->key->last_use_time = KM_MAX(stored->key->last_use_time, km_rows_number(&rows, row, 1));
    fill_versions(&rows, stored->trimmed);
    fill_versions(&rows, km_stored_key_versions(stored));
    return KM_SUCCESS;
}

km_status km_store_load_last_uses_of_keys(km_store *store, km_stored_key *keys, size_t count) {
    KM_AUTO(km_buffer) ids = {0};
    for (size_t i = 0; i < count; i++)
        km_buffer_printf(&ids, "%s%s", i ? "," : "", keys[i].key->id);
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT (SELECT coalesce(max(use_time), 0) FROM key_uses WHERE key_id = asked.id)"
                  " FROM unnest(string_to_array($1, ',')) WITH ORDINALITY AS asked (id, place) ORDER BY place",
                  KM_VALUES(km_text_value(km_buffer_text(&ids))), &rows));
    for (size_t i = 0; i < KM_MIN(count, rows.count); i++)
        keys[i].key->last_use_time = km_rows_number(&rows, i, 0);
    return KM_SUCCESS;
}

km_status km_store_read_key_uses_start(km_store *store, int64_t *out) {
    return km_sql_number(store, "SELECT coalesce(max(start_time), " KM_SQL_NOW ") FROM key_uses_start", NULL, out);
}
