#include "store/survey.h"

#include "store/audit_row.h"
#include "store/connection.h"
#include "store/row_mac.h"

typedef struct {
    km_store *store;
    km_key_visitor *key;
    km_token_visitor *token;
    km_token_origin_visitor *token_origin;
    km_wrapped_import_visitor *wrapped_import;
    km_audit_visitor *audit;
    void *context;
} walk;

// The statement gives the rows whose first column is above $1, in that order. `after` is below them all.
static KM_RESULT each_row(const walk *over, const char *statement, km_value after,
                          KM_RESULT (*visit)(const walk *, const km_rows *, size_t, km_arena *)) {
    KM_AUTO(km_buffer) last = {0};
    for (;;) {
        KM_AUTO(km_rows) rows = {0};
        KM_TRY(km_sql(over->store, statement, KM_VALUES(after), &rows));
        if (rows.count == 0)
            return KM_SUCCESS;
        for (size_t row = 0; row < rows.count; row++) {
            KM_AUTO(km_arena) arena = {0};
            KM_TRY(visit(over, &rows, row, &arena));
        }

        if (after.type == KM_SQL_BIGINT) {
            after = km_number_value(km_rows_number(&rows, rows.count - 1, 0));
        } else {
            // The value is copied, because the rows are freed before the next statement is sent.
            km_buffer_truncate(&last, 0);
            km_buffer_append(&last, km_rows_span(&rows, rows.count - 1, 0));
            after.bytes = km_buffer_span(&last);
        }
    }
}

static KM_RESULT visit_key(const walk *over, const km_rows *rows, size_t row, km_arena *arena) {
    return over->key(over->context, km_rows_text(rows, row, 0, arena), km_rows_text(rows, row, 1, arena),
                     km_rows_text(rows, row, 2, arena));
}

km_status km_store_each_key(km_store *store, km_key_visitor *visit, void *context) {
    return each_row(&(walk){.store = store, .key = visit, .context = context},
                    "SELECT id, namespace, name FROM keys WHERE id > $1 ORDER BY id LIMIT 1000", km_text_value(""),
                    visit_key);
}

static KM_RESULT visit_token(const walk *over, const km_rows *rows, size_t row, km_arena *arena) {
    Pb__Token *token = NULL;
    km_status status = km_row_check(over->store, "tokens", rows, row, NULL);
    if (status.code != KM_DATA_LOSS) {
        KM_TRY(status);
        KM_TRY(km_rows_message(rows, row, 4, &pb__token__descriptor, arena, &token));
    }
    return over->token(over->context, km_rows_span(rows, row, 0), km_rows_text(rows, row, 2, arena), token);
}

km_status km_store_each_token(km_store *store, km_token_visitor *visit, void *context) {
    return each_row(&(walk){.store = store, .token = visit, .context = context},
                    "SELECT hash, namespace, accessor, expire_time, record, mac FROM tokens WHERE hash > $1"
                    " ORDER BY hash LIMIT 1000",
                    km_bytes_value((km_span){0}), visit_token);
}

static KM_RESULT visit_token_origin(const walk *over, const km_rows *rows, size_t row, km_arena *arena) {
    Pb__BackupTokenOrigin origin = PB__BACKUP_TOKEN_ORIGIN__INIT;
    origin.accessor = km_rows_text(rows, row, 0, arena);
    origin.namespace_ = km_rows_text(rows, row, 1, arena);
    origin.parent_accessor = km_rows_text(rows, row, 2, arena);
    origin.ends_with_parent = km_rows_number(rows, row, 3) == 1;
    origin.create_time = km_rows_number(rows, row, 4);
    return over->token_origin(over->context, &origin);
}

km_status km_store_each_token_origin(km_store *store, km_token_origin_visitor *visit, void *context) {
    return each_row(&(walk){.store = store, .token_origin = visit, .context = context},
                    "SELECT " KM_TOKEN_ORIGIN_COLUMNS " FROM token_origins WHERE accessor > $1"
                    " ORDER BY accessor LIMIT 1000",
                    km_text_value(""), visit_token_origin);
}

static KM_RESULT visit_wrapped_import(const walk *over, const km_rows *rows, size_t row, km_arena *arena) {
    Pb__BackupWrappedImport saved = PB__BACKUP_WRAPPED_IMPORT__INIT;
    saved.digest = km_rows_bytes(rows, row, 0, arena);
    saved.namespace_ = km_rows_text(rows, row, 1, arena);
    saved.key_name = km_rows_text(rows, row, 2, arena);
    saved.exportability = km_rows_number(rows, row, 3);
    return over->wrapped_import(over->context, &saved);
}

km_status km_store_each_wrapped_import(km_store *store, km_wrapped_import_visitor *visit, void *context) {
    return each_row(&(walk){.store = store, .wrapped_import = visit, .context = context},
                    "SELECT " KM_WRAPPED_IMPORT_COLUMNS " FROM wrapped_imports WHERE digest > $1"
                    " ORDER BY digest LIMIT 1000",
                    km_bytes_value((km_span){0}), visit_wrapped_import);
}

static KM_RESULT visit_audit_record(const walk *over, const km_rows *rows, size_t row, km_arena *arena) {
    return over->audit(over->context, km_audit_row_decode(rows, row, arena));
}

km_status km_store_each_audit_record(km_store *store, km_audit_visitor *visit, void *context) {
    return each_row(&(walk){.store = store, .audit = visit, .context = context},
                    "SELECT " KM_AUDIT_COLUMNS " FROM audit_records WHERE sequence > $1 ORDER BY sequence LIMIT 1000",
                    km_number_value(INT64_MIN), visit_audit_record);
}

km_status km_store_read_audit_head(km_store *store, km_arena *arena, uint64_t *sequence, ProtobufCBinaryData *mac) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT audit_sequence, audit_mac FROM head", NULL, &rows));
    if (rows.count != 1)
        return km_fail(KM_DATA_LOSS, "the table 'head' has lost its row");
    *sequence = (uint64_t)km_rows_number(&rows, 0, 0);
    *mac = km_rows_bytes(&rows, 0, 1, arena);
    return KM_SUCCESS;
}

km_status km_store_seconds_since(km_store *store, const char *operation, int64_t *out) {
    return km_sql_number(store,
                         "SELECT coalesce((SELECT greatest(" KM_SQL_NOW " - time_us / 1000000, 0) FROM audit_records"
                         " WHERE operation = $1 AND outcome = 'ok' ORDER BY sequence DESC LIMIT 1), -1)",
                         KM_VALUES(km_text_value(operation)), out);
}

km_status km_store_read_settings(km_store *store, km_database_settings *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT current_setting('full_page_writes'), current_setting('is_superuser')", NULL, &rows));
    km_span address = km_span_of(PQhostaddr(store->connection));
    bool local = address.len == 0 || km_span_starts_with(address, "127.") || km_span_is(address, "::1");
    *out = (km_database_settings){.full_page_writes = km_span_is(km_rows_span(&rows, 0, 0), "on"),
                                  .superuser = km_span_is(km_rows_span(&rows, 0, 1), "on"),
                                  .plain_over_network = !local && !PQsslInUse(store->connection)};
    return KM_SUCCESS;
}
