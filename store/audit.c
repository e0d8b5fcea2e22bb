#include "store/audit.h"

#include "common/base/utf8.h"
#include "common/formats/encoding.h"
#include "store/audit_chain.h"
#include "store/connection.h"
#include "store/current_keys.h"

enum { TEXT_FIELDS = KM_AUDIT_MAC - KM_AUDIT_FIRST_TEXT, RECORDS_PER_SEARCH = 50000 };

static KM_RESULT append(km_store *store, const Pb__AuditRecord *record, km_audit_head *head) {
    Pb__AuditRecord numbered = *record;
    numbered.sequence = (uint64_t)head->sequence + 1;
    numbered.time_us = record->time_us ? record->time_us : km_store_open_change(store)->now_us;
    km_audit_values values = km_audit_values_of(&numbered);
    KM_AUTO(km_arena) arena = {0};
    for (km_value *value = &values.at[KM_AUDIT_FIRST_TEXT]; value < &values.at[KM_AUDIT_MAC]; value++) {
        km_span kept = {value->bytes.data, KM_MIN(value->bytes.len, KM_AUDIT_MAX_FIELD_BYTES)};
        char *text = km_arena_text(&arena, kept);
        km_utf8_make_printable(text);
        *value = km_text_value(text);
    }

    KM_TRY(km_store_need_keys(store));
    KM_TRY(km_audit_chain_extend(&store->keys, &values, head));
    km_status status =
        km_sql(store,
               "WITH moved AS (UPDATE head SET audit_sequence = $1, audit_mac = $11) INSERT INTO audit_records"
               " (" KM_AUDIT_COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
               values.at, NULL);
    if (status.code == KM_EXISTS)
        return km_fail(KM_DATA_LOSS, "the audit log was changed outside Keymill; run 'kmsctl audit verify'");
    return status;
}

km_status km_store_audit(km_store *store, const Pb__AuditRecord *record) {
    km_audit_head head;
    KM_TRY(km_audit_chain_read_end(store, &head));
    return append(store, record, &head);
}

km_status km_store_audit_denials(km_store *store, Pb__AuditRecord **records, size_t count) {
    if (count == 0)
        return KM_SUCCESS;
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_CHANGE, &change));
    km_audit_head head;
    KM_TRY(km_audit_chain_read_end(store, &head));
    for (size_t i = 0; i < count; i++)
        KM_TRY(append(store, records[i], &head));
    return km_transaction_commit(&change);
}

Pb__AuditRecord *km_audit_row_decode(const km_rows *rows, size_t row, km_arena *arena) {
    Pb__AuditRecord *record = km_pb_new(arena, &pb__audit_record__descriptor);
    record->sequence = (uint64_t)km_rows_number(rows, row, KM_AUDIT_SEQUENCE);
    record->time_us = km_rows_number(rows, row, KM_AUDIT_TIME_US);
    const char **const texts[TEXT_FIELDS] = {&record->namespace_, &record->principal, &record->accessor,
                                             &record->address,    &record->operation, &record->subject,
                                             &record->outcome,    &record->detail};
    for (int i = 0; i < TEXT_FIELDS; i++)
        *texts[i] = km_rows_text(rows, row, KM_AUDIT_FIRST_TEXT + i, arena);
    record->mac = km_hex_text(km_rows_span(rows, row, KM_AUDIT_MAC), arena);
    return record;
}

// The two statements of a listing, which both look between the sequences $2 and $3. Those for one namespace use its
// index.
typedef struct {
    const char *find_end, *find_records;
} search;

// A filter that matches nothing must not read the whole log in one statement, so the first finds the end of a stretch.
#define RECORDS(scope) " FROM audit_records WHERE " scope " AND sequence > $2 AND sequence <= $3"
#define SEARCH(scope, order)                                                                                     \
    {                                                                                                            \
        .find_end = "SELECT (SELECT sequence" RECORDS(scope) " ORDER BY sequence " order " OFFSET $4 LIMIT 1),"  \
                                                             " min(sequence), max(sequence) FROM audit_records", \
        .find_records = "SELECT " KM_AUDIT_COLUMNS RECORDS(                                                      \
            scope) " AND $4 IN ('', principal)"                                                                  \
                   " AND $5 IN ('', operation) AND $6 IN ('', subject) AND $7 IN ('', outcome)"                  \
                   " AND time_us / 1000000 BETWEEN $8 AND $9 ORDER BY sequence " order " LIMIT $10"              \
    }
#define ONE_NAMESPACE "namespace = $1"
#define ALL_NAMESPACES "$1 IS NOT NULL"

static search search_for(const Pb__ListAuditRequest *filter) {
    if (filter->newest_first)
        return filter->all_namespaces ? (search)SEARCH(ALL_NAMESPACES, "DESC") : (search)SEARCH(ONE_NAMESPACE, "DESC");
    return filter->all_namespaces ? (search)SEARCH(ALL_NAMESPACES, "ASC") : (search)SEARCH(ONE_NAMESPACE, "ASC");
}

km_status km_store_list_audit(km_store *store, const char *namespace, const Pb__ListAuditRequest *filter,
                              km_audit_range range, size_t limit, km_arena *arena, Pb__ListAuditResponse *out,
                              int64_t *reached) {
    // Records commit in the order of their numbers, so none can appear later below the newest one of a snapshot.
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    search statements = search_for(filter);

    enum { STRETCH_END, OLDEST, NEWEST };
    KM_AUTO(km_rows) bounds = {0};
    KM_TRY(km_sql(store, statements.find_end,
                  KM_VALUES(km_text_value(namespace), km_number_value(range.after), km_number_value(range.through),
                            km_number_value(RECORDS_PER_SEARCH)),
                  &bounds));
    int64_t stretch_end = km_rows_number(&bounds, 0, STRETCH_END), newest = km_rows_number(&bounds, 0, NEWEST);
    range.through = KM_MIN(range.through, newest);
    if (stretch_end && filter->newest_first)
        range.after = stretch_end - 1;
    else if (stretch_end)
        range.through = stretch_end;

    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statements.find_records,
                  KM_VALUES(km_text_value(namespace), km_number_value(range.after), km_number_value(range.through),
                            km_text_value(filter->principal), km_text_value(filter->operation),
                            km_text_value(filter->subject), km_text_value(filter->outcome),
                            km_number_value(filter->since_time),
                            km_number_value(filter->until_time ? filter->until_time : INT64_MAX),
                            km_number_value((int64_t)limit + 1)),
                  &rows));

    out->n_records = KM_MIN(rows.count, limit);
    out->records = KM_ARENA_NEW(arena, Pb__AuditRecord *, out->n_records);
    for (size_t row = 0; row < out->n_records; row++)
        out->records[row] = km_audit_row_decode(&rows, row, arena);
    out->first_sequence = (uint64_t)km_rows_number(&bounds, 0, OLDEST);
    *reached = rows.count > limit ? (int64_t)out->records[limit - 1]->sequence : stretch_end;
    out->cursor = (uint64_t)(*reached && !filter->newest_first ? *reached : newest);
    return KM_SUCCESS;
}
