// The tables come from PostgreSQL's catalog, so that one which a later migration adds cannot be forgotten. Whoever can
// change the catalog gains nothing by that: a row gets a new MAC only for the very bytes that the old one covers.
#include "store/mac_replacement.h"

#include "store/connection.h"
#include "store/current_keys.h"
#include "store/row_mac.h"

#define ROWS_PER_STATEMENT "2000"

// Each of Keymill's tables that has a column "mac", but for the audit log, whose records keep theirs. The columns up to
// that one and the primary key come as SQL.
static const char *const list_tables =
    "SELECT relname::text, quote_ident(relname),"
    " (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
    "  WHERE attrelid = t.oid AND attnum BETWEEN 1 AND mac.attnum AND NOT attisdropped),"
    " (SELECT coalesce(string_agg(quote_ident(attname), ', ' ORDER BY attnum), 'ctid') FROM pg_attribute, pg_index"
    "  WHERE attrelid = t.oid AND indrelid = t.oid AND indisprimary AND attnum = ANY (indkey))"
    " FROM pg_class t JOIN pg_attribute mac ON mac.attrelid = t.oid AND mac.attname = 'mac'"
    " WHERE relkind = 'r' AND relname <> 'audit_records'"
    " AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'head'::regclass)"
    " ORDER BY relname";
enum { NAME, QUOTED_NAME, COLUMNS, PRIMARY_KEY };

typedef struct {
    km_store *store;
    const km_store_keys *next;
    km_refused_row_visitor *refused;
    void *context;
    uint64_t replaced;
} replacement;

// A trimmed version keeps the MAC that it had in key_versions.
static const char *name_in_mac(const char *table) {
    return strcmp(table, "trimmed_versions") == 0 ? "key_versions" : table;
}

// A table that an intruder has made may have more columns before its MAC than any that Keymill can check.
static KM_RESULT check_row(const replacement *run, const char *table, const km_rows *rows, size_t row) {
    if (PQfnumber(rows->result, "mac") >= KM_SQL_MAX_VALUES)
        return km_fail(KM_DATA_LOSS, "the table is none of Keymill's");
    return km_row_check_under(run->store->keys.row_mac, name_in_mac(table), rows, row, NULL);
}

// After its MAC, each row has its place in the table and its primary key.
static KM_RESULT replace_batch(replacement *run, const char *table, const char *update, const km_rows *rows) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) places = {0};
    KM_AUTO(km_buffer) macs = {0};
    int place_column = PQnfields(rows->result) - 2;
    size_t count = 0;
    for (size_t row = 0; row < rows->count; row++) {
        km_status status = check_row(run, table, rows, row);
        if (status.code == KM_DATA_LOSS) {
            run->refused(run->context, table, km_rows_text(rows, row, place_column + 1, &arena));
            continue;
        }
        KM_TRY(status);
        uint8_t mac[KM_MAC_BYTES];
        KM_TRY(km_selected_row_mac(run->next->row_mac, name_in_mac(table), rows, row, mac));
        km_buffer_append(&macs, KM_SPAN(mac));
        km_buffer_append_text(&places, count > 0 ? " " : "");
        km_buffer_append(&places, km_rows_span(rows, row, place_column));
        count++;
    }

    KM_AUTO(km_rows) updated = {0};
    KM_TRY(km_sql(run->store, update,
                  KM_VALUES(km_text_value(km_buffer_text(&places)), km_bytes_value(km_buffer_span(&macs))), &updated));
    if (updated.count != count)
        return km_fail(KM_DATA_LOSS, "the table '%.64s' did not take its new MACs; look for a trigger or a rule on it",
                       table);
    run->replaced += count;
    return KM_SUCCESS;
}

// Housekeeping also writes outside transactions, and an update would move a row from its place. The table's own lock
// stops that, and lets reads go on. The cursor does not see the rows that are written after it was opened.
static KM_RESULT replace_table(replacement *run, const km_rows *tables, size_t index) {
    KM_AUTO(km_arena) arena = {0};
    const char *quoted = km_rows_text(tables, index, QUOTED_NAME, &arena);
    KM_TRY(km_sql_script(run->store,
                         km_arena_printf(&arena,
                                         "LOCK TABLE %s IN EXCLUSIVE MODE; DECLARE authenticated_rows NO SCROLL CURSOR"
                                         " FOR SELECT %s, ctid::text, concat_ws(' ', %s) FROM ONLY %s",
                                         quoted, km_rows_text(tables, index, COLUMNS, &arena),
                                         km_rows_text(tables, index, PRIMARY_KEY, &arena), quoted),
                         NULL));
    const char *update = km_arena_printf(&arena,
                                         "UPDATE ONLY %s t SET mac = substring($2 FROM listed.n::int * 32 - 31 FOR 32)"
                                         " FROM unnest(string_to_array($1, ' ')::tid[]) WITH ORDINALITY"
                                         " AS listed (place, n) WHERE t.ctid = listed.place",
                                         quoted);
    for (;;) {
        KM_AUTO(km_rows) rows = {0};
        KM_TRY(km_sql(run->store, "FETCH " ROWS_PER_STATEMENT " FROM authenticated_rows", NULL, &rows));
        if (rows.count == 0)
            return km_sql_script(run->store, "CLOSE authenticated_rows", NULL);
        KM_TRY(replace_batch(run, km_rows_text(tables, index, NAME, &arena), update, &rows));
    }
}

km_status km_store_replace_macs(km_store *store, const km_store_keys *next, km_refused_row_visitor *refused,
                                void *context, uint64_t *replaced) {
    KM_TRY(km_store_need_keys(store));
    // Each row is to be found by its place. The other kinds of join would read the whole table for each batch.
    KM_TRY(km_sql_script(store, "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off", NULL));
    KM_AUTO(km_rows) tables = {0};
    KM_TRY(km_sql(store, list_tables, NULL, &tables));
    replacement run = {.store = store, .next = next, .refused = refused, .context = context};
    for (size_t i = 0; i < tables.count; i++)
        KM_TRY(replace_table(&run, &tables, i));

    km_store_set_keys(store, next);
    *replaced = run.replaced;
    return KM_SUCCESS;
}
