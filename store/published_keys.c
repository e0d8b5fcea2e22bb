#include "store/published_keys.h"

#include "store/sql.h"

km_status km_store_add_published_key(km_store *store, const char *key_id) {
    KM_AUTO(km_rows) added = {0};
    KM_TRY(km_sql(store, "INSERT INTO published_keys VALUES ($1) ON CONFLICT DO NOTHING",
                  KM_VALUES(km_text_value(key_id)), &added));
    if (added.count > 0)
        KM_TRY(km_store_require_schema(store));
    // The list also changes when a key that has its row already is deleted or brought back.
    return km_store_note_change(store, KM_CHANGED_PUBLISHED_KEYS, "", "");
}

km_status km_store_remove_published_key(km_store *store, const char *key_id) {
    KM_TRY(km_sql(store, "DELETE FROM published_keys WHERE key_id = $1", KM_VALUES(km_text_value(key_id)), NULL));
    return km_store_note_change(store, KM_CHANGED_PUBLISHED_KEYS, "", "");
}

// LATERAL makes each row one look-up in the index of keys, which may be far larger, whatever the statistics say.
#define PUBLISHED_KEYS "published_keys, LATERAL (SELECT namespace, name, state FROM keys WHERE id = key_id LIMIT 1) k"

km_status km_store_check_room_to_publish(km_store *store) {
    int64_t count = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM " PUBLISHED_KEYS " WHERE state <> 'destroyed'", NULL, &count));
    if (count >= KM_MAX_PUBLISHED_KEYS)
        return km_fail(KM_PRECONDITION, "a cluster publishes at most %d keys; stop publishing another one first",
                       KM_MAX_PUBLISHED_KEYS);
    return KM_SUCCESS;
}

km_status km_store_list_published_keys(km_store *store, km_arena *arena, const char ***names, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    // A restore into a cluster that is in use can add a backup's published keys to those that are there.
    KM_TRY(km_sql(store,
                  "SELECT (namespace || '/' || name) COLLATE \"C\" FROM " PUBLISHED_KEYS
                  " WHERE state IN ('enabled', 'disabled') ORDER BY 1 LIMIT $1",
                  KM_VALUES(km_number_value(INT64_C(2) * KM_MAX_PUBLISHED_KEYS)), &rows));
    *names = km_rows_texts(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}
