#include "store/token_origins.h"

#include "store/sql.h"

#define ORIGIN_VALUES(origin)                                                                        \
    KM_VALUES(km_text_value((origin)->accessor), km_text_value((origin)->namespace_),                \
              km_text_value((origin)->parent_accessor), km_number_value((origin)->ends_with_parent), \
              km_number_value((origin)->create_time))

km_status km_store_put_token_origin(km_store *store, const Pb__Token *token) {
    return km_sql(store, "INSERT INTO token_origins (" KM_TOKEN_ORIGIN_COLUMNS ") VALUES ($1, $2, $3, $4, $5)",
                  ORIGIN_VALUES(token), NULL);
}

// An offline command's record has no accessor.
km_status km_store_keep_token_origins(km_store *store, int64_t last_audit_sequence) {
    return km_sql(store,
                  "INSERT INTO token_origins (" KM_TOKEN_ORIGIN_COLUMNS ")"
                  " SELECT subject, namespace, accessor, 0, time_us / 1000000 FROM audit_records"
                  " WHERE sequence <= $1 AND accessor <> '' AND " KM_SQL_MADE_A_TOKEN " ON CONFLICT DO NOTHING",
                  KM_VALUES(km_number_value(last_audit_sequence)), NULL);
}

km_status km_store_restore_token_origin(km_row_batch *batch, const Pb__BackupTokenOrigin *origin) {
    return km_row_batch_add(batch, "token_origins", KM_TOKEN_ORIGIN_COLUMNS, ORIGIN_VALUES(origin));
}

km_status km_store_finish_token_origins(km_store *store, km_row_batch *batch) {
    KM_TRY(km_row_batch_send(batch));
    int64_t dependent = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM token_origins WHERE ends_with_parent = 1", NULL, &dependent));
    return dependent > 0 ? km_store_require_schema(store) : KM_SUCCESS;
}
