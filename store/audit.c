#include "store/audit.h"

#include <openssl/crypto.h>

#include "common/base/utf8.h"
#include "common/formats/encoding.h"
#include "store/audit_row.h"
#include "store/connection.h"
#include "store/current_keys.h"
#include "store/row_mac.h"

#define COLUMNS KM_AUDIT_COLUMNS
enum { SEQUENCE, TIME_US, FIRST_TEXT, MAC = 10, TEXT_FIELDS = MAC - FIRST_TEXT };
enum { MAX_FIELD_BYTES = 512, RECORDS_PER_SEARCH = 50000, RECORDS_PER_CHECK = 5000 };

// A place in the chain. Before the first record it is all zero.
typedef struct {
    int64_t sequence;
    uint8_t mac[KM_MAC_BYTES];
} chain_head;

static chain_head head_in(const km_rows *rows, size_t row, int mac_column) {
    chain_head head = {.sequence = km_rows_number(rows, row, SEQUENCE)};
    km_span mac = km_rows_span(rows, row, mac_column);
    if (mac.len == sizeof head.mac)
        memcpy(head.mac, mac.data, mac.len);
    return head;
}

static bool same_head(const chain_head *a, const chain_head *b) {
    return a->sequence == b->sequence && CRYPTO_memcmp(a->mac, b->mac, sizeof a->mac) == 0;
}

static KM_RESULT read_head(km_store *store, chain_head *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT audit_sequence, audit_mac FROM head", NULL, &rows));
    if (rows.count != 1)
        return km_fail(KM_DATA_LOSS,
                       "the table 'head' has lost its row; keep this database, and restore a backup into an empty one");
    *out = head_in(&rows, 0, 1);
    return KM_SUCCESS;
}

// Moves the head over a record. `values` has the record's columns, and gets its MAC.
static KM_RESULT extend_chain(const km_store_keys *keys, km_value values[MAC + 2], chain_head *head) {
    values[MAC] = km_bytes_value(KM_SPAN(head->mac));
    values[MAC + 1] = (km_value){0};
    head->sequence++;
    return km_mac_values(keys->audit, "keymill audit v1", values, head->mac);
}

static KM_RESULT append(km_store *store, const Pb__AuditRecord *record, chain_head *head) {
    const char *const texts[TEXT_FIELDS] = {record->namespace_, record->principal, record->accessor, record->address,
                                            record->operation,  record->subject,   record->outcome,  record->detail};
    int64_t now_us = km_store_open_change(store)->now_us;
    km_value values[MAC + 2] = {km_number_value(head->sequence + 1),
                                km_number_value(record->time_us ? record->time_us : now_us)};
    KM_AUTO(km_arena) arena = {0};
    for (size_t i = 0; i < TEXT_FIELDS; i++) {
        char *text = km_arena_printf(&arena, "%.*s", MAX_FIELD_BYTES, texts[i] ? texts[i] : "");
        km_utf8_make_printable(text);
        values[FIRST_TEXT + i] = km_text_value(text);
    }

    KM_TRY(km_store_need_keys(store));
    KM_TRY(extend_chain(&store->keys, values, head));
    km_status status =
        km_sql(store,
               "WITH moved AS (UPDATE head SET audit_sequence = $1, audit_mac = $11) "
               "INSERT INTO audit_records (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
               values, NULL);
    if (status.code == KM_EXISTS)
        return km_fail(KM_DATA_LOSS, "the audit log was changed outside Keymill; run 'kmsctl audit verify'");
    return status;
}

km_status km_store_audit(km_store *store, const Pb__AuditRecord *record) {
    chain_head head;
    KM_TRY(read_head(store, &head));
    return append(store, record, &head);
}

km_status km_store_audit_denials(km_store *store, Pb__AuditRecord **records, size_t count) {
    if (count == 0)
        return KM_SUCCESS;
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_CHANGE, &change));
    chain_head head;
    KM_TRY(read_head(store, &head));
    for (size_t i = 0; i < count; i++)
        KM_TRY(append(store, records[i], &head));
    return km_transaction_commit(&change);
}

Pb__AuditRecord *km_audit_row_decode(const km_rows *rows, size_t row, km_arena *arena) {
    Pb__AuditRecord *record = km_pb_new(arena, &pb__audit_record__descriptor);
    record->sequence = (uint64_t)km_rows_number(rows, row, SEQUENCE);
    record->time_us = km_rows_number(rows, row, TIME_US);
    const char **const texts[TEXT_FIELDS] = {&record->namespace_, &record->principal, &record->accessor,
                                             &record->address,    &record->operation, &record->subject,
                                             &record->outcome,    &record->detail};
    for (int i = 0; i < TEXT_FIELDS; i++)
        *texts[i] = km_rows_text(rows, row, FIRST_TEXT + i, arena);
    record->mac = km_hex_text(km_rows_span(rows, row, MAC), arena);
    return record;
}

km_status km_store_list_audit(km_store *store, const char *namespace, const Pb__ListAuditRequest *filter, int64_t after,
                              size_t limit, km_arena *arena, Pb__ListAuditResponse *out, int64_t *resume) {
    // A filter that matches nothing must not read the whole log in one statement.
    KM_AUTO(km_rows) stretch_end = {0};
    KM_TRY(km_sql(store,
                  "SELECT sequence FROM audit_records WHERE namespace = $1 AND sequence > $2 ORDER BY sequence"
                  " OFFSET $3 LIMIT 1",
                  KM_VALUES(km_text_value(namespace), km_number_value(after), km_number_value(RECORDS_PER_SEARCH)),
                  &stretch_end));
    int64_t last = stretch_end.count > 0 ? km_rows_number(&stretch_end, 0, 0) : 0;

    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " COLUMNS " FROM audit_records WHERE namespace = $1 AND sequence > $2 AND sequence <= $3"
                  " AND $4 IN ('', principal) AND $5 IN ('', operation) AND $6 IN ('', subject) AND $7 IN ('', outcome)"
                  " AND time_us / 1000000 BETWEEN $8 AND $9 ORDER BY sequence LIMIT $10",
                  KM_VALUES(km_text_value(namespace), km_number_value(after), km_number_value(last ? last : INT64_MAX),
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
    *resume = rows.count > limit ? km_rows_number(&rows, limit - 1, SEQUENCE) : last;
    return KM_SUCCESS;
}

static KM_RESULT parse_head(const char *text, chain_head *out) {
    km_span mac_text = km_span_trim(km_span_of(text));
    *out = (chain_head){0};
    if (mac_text.len == 0)
        return KM_SUCCESS;
    uint64_t sequence = 0;
    KM_AUTO(km_buffer) mac = {0};
    if (!km_span_to_u64(km_span_split(&mac_text, ':'), &sequence) || sequence >= INT64_MAX ||
        km_hex_decode(mac_text, "head", &mac).code != KM_OK || mac.len != sizeof out->mac)
        return km_fail(KM_INVALID, "the head is not valid: give it as verification printed it, SEQUENCE:MAC");
    out->sequence = (int64_t)sequence;
    memcpy(out->mac, mac.data, mac.len);
    return KM_SUCCESS;
}

// The newest keys are asked first, since whoever stole older ones could have rewritten the bounds that those seal.
static const km_store_keys *keys_of_record(const km_store *store, const km_key_history *history, int64_t sequence) {
    const km_store_keys *keys = &store->keys;
    for (size_t i = 0; i < history->count && sequence <= history->retired[i].last_audit_sequence; i++)
        keys = &history->retired[i].keys;
    return keys;
}

// Moves the head over the good rows from `row` on, and names the first fault.
static KM_RESULT check_records(const km_store *store, const km_key_history *history, const km_rows *rows, size_t row,
                               chain_head *head, km_arena *arena, Pb__VerifyAuditResponse *out) {
    for (; row < rows->count; row++) {
        km_value values[MAC + 2];
        for (int column = 0; column < MAC; column++)
            values[column] = km_bytes_value(km_rows_span(rows, row, column));
        chain_head stored = head_in(rows, row, MAC), expected = *head;
        KM_TRY(extend_chain(keys_of_record(store, history, head->sequence + 1), values, &expected));
        if (!same_head(&stored, &expected)) {
            out->fault =
                km_arena_printf(arena, "record %lld %s", (long long)expected.sequence,
                                stored.sequence == expected.sequence ? "was edited, or is out of order" : "is missing");
            break;
        }
        *head = stored;
        out->records++;
    }
    return KM_SUCCESS;
}

static KM_RESULT open_history(km_store *store, km_arena *arena, km_key_history *out) {
    KM_TRY(km_store_need_keys(store));
    KM_TRY(km_store_follow_keys(store));
    km_retired_rows rows;
    KM_TRY(km_store_list_retired_keys(store, arena, &rows));
    *out = km_key_history_open(&rows, &store->keys, arena);
    return KM_SUCCESS;
}

// The table 'head' is not authenticated. But the first record under new keys was written along with them, and it is
// what ties down the records under the old ones, so the log must reach that far.
static void check_end(const chain_head *head, const chain_head *end, const km_key_history *history, km_arena *arena,
                      Pb__VerifyAuditResponse *out) {
    if (!same_head(head, end))
        out->fault = km_arena_printf(arena, "the log was cut: it ends at record %lld, and the last one written is %lld",
                                     (long long)head->sequence, (long long)end->sequence);
    else if (history->count > 0 && head->sequence <= history->retired[0].last_audit_sequence)
        out->fault = km_arena_printf(arena,
                                     "the log was cut: it ends at record %lld, before the cluster's keys were "
                                     "replaced in record %lld",
                                     (long long)head->sequence, (long long)history->retired[0].last_audit_sequence + 1);
}

km_status km_store_verify_audit(km_store *store, const char *after_head, km_arena *arena,
                                Pb__VerifyAuditResponse *out) {
    chain_head head, end;
    KM_TRY(parse_head(after_head, &head));
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(read_head(store, &end));
    km_key_history history;
    KM_TRY(open_history(store, arena, &history));

    // A check that resumes reads the given head's own record again, to see that the log still has it.
    bool resumed = head.sequence > 0;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM audit_records WHERE sequence >= $1 ORDER BY sequence LIMIT $2",
                  KM_VALUES(km_number_value(resumed ? head.sequence : INT64_MIN), km_number_value(RECORDS_PER_CHECK)),
                  &rows));

    chain_head first = rows.count > 0 ? head_in(&rows, 0, MAC) : (chain_head){0};
    if (history.fault.code != KM_OK)
        out->fault = km_arena_text(arena, km_span_of(history.fault.message));
    else if (resumed && !same_head(&first, &head))
        out->fault = km_arena_printf(arena, "record %lld is not the head that was given: the log was cut or replaced",
                                     (long long)head.sequence);
    else
        KM_TRY(check_records(store, &history, &rows, resumed ? 1 : 0, &head, arena, out));

    bool at_end = rows.count < RECORDS_PER_CHECK;
    if (!out->fault[0] && at_end)
        check_end(&head, &end, &history, arena, out);
    out->complete = at_end || out->fault[0];
    out->head = km_arena_printf(arena, "%lld:%s", (long long)head.sequence, km_hex_text(KM_SPAN(head.mac), arena));
    return KM_SUCCESS;
}
