// Each column travels as one array in PostgreSQL's binary form, and the statement unnests the arrays side by side.
#include "store/row_batch.h"

#include <stdlib.h>

#include "store/connection.h"
#include "store/current_keys.h"
#include "store/row_mac.h"

typedef struct {
    km_sql_type type;
    km_buffer elements; // Each after its length, as in the array.
} column;

struct km_row_batch {
    km_store *store;
    const char *table, *column_names, *on_conflict;
    column columns[KM_SQL_MAX_VALUES];
    size_t column_count, rows, bytes;
};

km_row_batch *km_row_batch_new(km_store *store) {
    return km_row_batch_new_upsert(store, "");
}

km_row_batch *km_row_batch_new_upsert(km_store *store, const char *on_conflict) {
    km_row_batch *batch = KM_NEW(km_row_batch);
    batch->store = store;
    batch->on_conflict = on_conflict;
    return batch;
}

km_status km_row_batch_send(km_row_batch *batch) {
    if (batch->rows == 0)
        return KM_SUCCESS;

    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) statement = {0};
    km_value arrays[KM_SQL_MAX_VALUES + 1] = {0};
    km_buffer_printf(&statement, "INSERT INTO %s (%s) SELECT", batch->table, batch->column_names);
    for (size_t i = 0; i < batch->column_count; i++) {
        km_buffer_printf(&statement, "%s unnest($%zu)", i > 0 ? "," : "", i + 1);
        column *each = &batch->columns[i];
        arrays[i] = km_array_value(each->type, km_buffer_span(&each->elements), batch->rows, &arena);
        km_buffer_truncate(&each->elements, 0);
    }
    km_buffer_printf(&statement, " %s", batch->on_conflict);
    batch->rows = batch->bytes = 0;
    return km_sql(batch->store, km_buffer_text(&statement), arrays, NULL);
}

// Returns the number of the row's columns that are filled afterwards.
static size_t append_values(km_row_batch *batch, size_t filled, const km_value *values) {
    for (; values && values->type != KM_SQL_END; values++, filled++) {
        if (filled == KM_SQL_MAX_VALUES)
            km_panic("a row has too many values");
        batch->columns[filled].type = values->type;
        km_buffer_append_sized(&batch->columns[filled].elements, km_value_span(values));
        batch->bytes += km_value_span(values).len;
    }
    return filled;
}

static KM_RESULT end_row(km_row_batch *batch, const char *table, const char *columns, size_t column_count) {
    if (batch->table && (strcmp(batch->table, table) != 0 || batch->column_count != column_count))
        km_panic("a batch was given rows of two kinds");
    batch->table = table;
    batch->column_names = columns;
    batch->column_count = column_count;
    batch->rows++;
    bool full = batch->rows >= KM_ROW_BATCH_ROWS || batch->bytes >= KM_ROW_BATCH_BYTES;
    return full ? km_row_batch_send(batch) : KM_SUCCESS;
}

km_status km_row_batch_add(km_row_batch *batch, const char *table, const char *columns, const km_value *values) {
    return end_row(batch, table, columns, append_values(batch, 0, values));
}

km_status km_row_batch_add_with_mac(km_row_batch *batch, const char *table, const char *columns, const km_value *values,
                                    const km_value *after_mac) {
    uint8_t mac[KM_MAC_BYTES];
    KM_TRY(km_store_need_keys(batch->store));
    KM_TRY(km_row_mac(batch->store->keys.row_mac, table, values, mac));
    size_t filled = append_values(batch, 0, values);
    filled = append_values(batch, filled, KM_VALUES(km_bytes_value(KM_SPAN(mac))));
    return end_row(batch, table, columns, append_values(batch, filled, after_mac));
}

void km_row_batch_free(km_row_batch **batch) {
    if (!*batch)
        return;
    for (size_t i = 0; i < KM_SQL_MAX_VALUES; i++)
        km_buffer_free(&(*batch)->columns[i].elements);
    free(*batch);
    *batch = NULL;
}
