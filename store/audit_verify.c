// Checks the audit chain, in the database or in records from an archive.
#include "store/audit.h"
#include "store/audit_chain.h"
#include "store/connection.h"
#include "store/current_keys.h"
#include "store/retired_keys.h"

typedef struct {
    km_store *store;
    km_arena *arena;
    km_key_history history;
    km_audit_head head; // After the last good record.
    Pb__VerifyAuditResponse *out;
} chain_check;

static KM_RESULT open_history(chain_check *check) {
    KM_TRY(km_store_need_keys(check->store));
    KM_TRY(km_store_follow_keys(check->store));
    km_retired_rows rows;
    KM_TRY(km_store_list_retired_keys(check->store, check->arena, &rows));
    check->history = km_key_history_open(&rows, &check->store->keys, check->arena);
    if (check->history.fault.code != KM_OK)
        check->out->fault = km_arena_text(check->arena, km_span_of(check->history.fault.message));
    return KM_SUCCESS;
}

// The newest keys are asked first, since whoever stole older ones could have rewritten the bounds that those seal.
static const km_store_keys *keys_of_record(const chain_check *check, int64_t sequence) {
    const km_key_history *history = &check->history;
    const km_store_keys *keys = &check->store->keys;
    for (size_t i = 0; i < history->count && sequence <= history->retired[i].last_audit_sequence; i++)
        keys = &history->retired[i].keys;
    return keys;
}

// Moves the head over a good record, or names the fault. `claimed` has the record's own sequence and MAC.
static KM_RESULT check_record(chain_check *check, km_audit_values *values, const km_audit_head *claimed) {
    km_audit_head expected = check->head;
    KM_TRY(km_audit_chain_extend(keys_of_record(check, expected.sequence + 1), values, &expected));
    if (km_audit_head_equal(claimed, &expected)) {
        check->head = expected;
        check->out->records++;
    } else {
        check->out->fault =
            km_arena_printf(check->arena, "record %lld %s", (long long)expected.sequence,
                            claimed->sequence == expected.sequence ? "was edited, or is out of order" : "is missing");
    }
    return KM_SUCCESS;
}

// The table 'head' is not authenticated. But the first record under new keys was written along with them, and it is
// what ties down the records under the old ones, so the log must reach that far. Likewise a record follows each
// checkpoint.
static KM_RESULT check_end(chain_check *check, const km_audit_head *start) {
    const km_key_history *history = &check->history;
    long long reached = check->head.sequence;
    km_audit_head end;
    KM_TRY(km_audit_chain_read_end(check->store, &end));

    if (!km_audit_head_equal(&check->head, &end))
        check->out->fault =
            km_arena_printf(check->arena, "the log was cut: it ends at record %lld, and the last one written is %lld",
                            reached, (long long)end.sequence);
    else if (history->count > 0 && reached <= history->retired[0].last_audit_sequence)
        check->out->fault = km_arena_printf(
            check->arena,
            "the log was cut: it ends at record %lld, before the cluster's keys were replaced in record %lld", reached,
            (long long)history->retired[0].last_audit_sequence + 1);
    else if (reached > 0 && reached == start->sequence)
        check->out->fault =
            km_arena_printf(check->arena, "the log was cut: it has no record after %lld, where it was pruned", reached);
    return KM_SUCCESS;
}

// A damaged checkpoint is a fault, and no failure.
static KM_RESULT find_start(chain_check *check, km_audit_head *start) {
    km_status status = km_audit_chain_read_start(check->store, start);
    if (status.code == KM_DATA_LOSS) {
        check->out->fault = "the checkpoint that pruning left was changed outside Keymill";
        return KM_SUCCESS;
    }
    KM_TRY(status);
    if (start->sequence > 0)
        check->out->pruned_head = km_audit_head_text(start, check->arena);
    if (check->head.sequence < start->sequence)
        check->head = *start;
    return KM_SUCCESS;
}

static KM_RESULT check_stored(chain_check *check, int64_t through) {
    Pb__VerifyAuditResponse *out = check->out;
    km_audit_head start;
    KM_TRY(find_start(check, &start));
    if (out->fault[0])
        return KM_SUCCESS;

    // A check that resumes reads the given head's own record again, to see that the log still has it. One from the
    // start reads whatever is there, so that a record which was planted before the start is a fault.
    bool resumed = check->head.sequence > start.sequence;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(check->store,
                  "SELECT " KM_AUDIT_COLUMNS " FROM audit_records WHERE sequence >= $1 ORDER BY sequence LIMIT $2",
                  KM_VALUES(km_number_value(resumed ? check->head.sequence : INT64_MIN),
                            km_number_value(KM_AUDIT_RECORDS_PER_CHECK)),
                  &rows));
    km_audit_head known = resumed && rows.count > 0 ? km_audit_head_in(&rows, 0, KM_AUDIT_MAC) : start;
    if (check->head.sequence > 0 && !km_audit_head_equal(&known, &check->head))
        out->fault =
            km_arena_printf(check->arena, "record %lld is not the head that was given: the log was cut or replaced",
                            (long long)check->head.sequence);

    size_t row = resumed ? 1 : 0;
    for (; row < rows.count && !out->fault[0] && check->head.sequence < through; row++) {
        km_audit_values values = {0};
        for (int column = 0; column < KM_AUDIT_MAC; column++)
            values.at[column] = km_bytes_value(km_rows_span(&rows, row, column));
        km_audit_head stored = km_audit_head_in(&rows, row, KM_AUDIT_MAC);
        KM_TRY(check_record(check, &values, &stored));
    }
    out->complete = row == rows.count && rows.count < KM_AUDIT_RECORDS_PER_CHECK;
    return out->complete && !out->fault[0] ? check_end(check, &start) : KM_SUCCESS;
}

static KM_RESULT check_archived(chain_check *check, Pb__AuditRecord *const *records, size_t count) {
    if (count > KM_AUDIT_RECORDS_PER_CHECK)
        return km_fail(KM_INVALID, "at most %d records are checked in one call", KM_AUDIT_RECORDS_PER_CHECK);
    for (size_t i = 0; i < count && !check->out->fault[0]; i++) {
        km_audit_values values = km_audit_values_of(records[i]);
        km_audit_head claimed;
        KM_TRY(km_audit_head_of(records[i], &claimed));
        KM_TRY(check_record(check, &values, &claimed));
    }
    check->out->complete = true;
    return KM_SUCCESS;
}

static KM_RESULT verify(km_store *store, const Pb__VerifyAuditRequest *request, int64_t through, km_arena *arena,
                        Pb__VerifyAuditResponse *out) {
    chain_check check = {.store = store, .arena = arena, .out = out};
    KM_TRY(km_audit_head_parse(km_span_of(request->after_head), &check.head));
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(open_history(&check));

    if (!out->fault[0] && request->n_archived > 0)
        KM_TRY(check_archived(&check, request->archived, request->n_archived));
    else if (!out->fault[0])
        KM_TRY(check_stored(&check, through));
    out->complete = out->complete || out->fault[0];
    out->head = km_audit_head_text(&check.head, arena);
    out->ends_under_retired_key = keys_of_record(&check, check.head.sequence) != &store->keys;
    return KM_SUCCESS;
}

km_status km_store_verify_audit(km_store *store, const char *after_head, km_arena *arena,
                                Pb__VerifyAuditResponse *out) {
    return verify(store, &(Pb__VerifyAuditRequest){.after_head = after_head}, INT64_MAX, arena, out);
}

km_status km_store_verify_audit_request(km_store *store, const Pb__VerifyAuditRequest *request, km_arena *arena,
                                        Pb__VerifyAuditResponse *out) {
    return verify(store, request, INT64_MAX, arena, out);
}

km_status km_store_verify_oldest_audit(km_store *store, int64_t through, km_arena *arena,
                                       Pb__VerifyAuditResponse *out) {
    return verify(store, &(Pb__VerifyAuditRequest){.after_head = ""}, through, arena, out);
}

// The checkpoint, unless the log has that record.
static KM_RESULT read_head_before(km_store *store, int64_t sequence, km_audit_head *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT sequence, mac FROM audit_records WHERE sequence = $1 - 1",
                  KM_VALUES(km_number_value(sequence)), &rows));
    if (rows.count > 0) {
        *out = km_audit_head_in(&rows, 0, 1);
        return KM_SUCCESS;
    }
    km_status status = km_audit_chain_read_start(store, out);
    return status.code == KM_DATA_LOSS ? KM_SUCCESS : status;
}

km_status km_store_check_audit_records(km_store *store, Pb__AuditRecord *const *records, size_t count,
                                       bool *authentic) {
    if (count == 0)
        return KM_SUCCESS;
    KM_AUTO(km_arena) arena = {0};
    Pb__VerifyAuditResponse tally = PB__VERIFY_AUDIT_RESPONSE__INIT;
    chain_check check = {.store = store, .arena = &arena, .out = &tally};
    KM_TRY(open_history(&check));
    KM_TRY(read_head_before(store, (int64_t)records[0]->sequence, &check.head));

    for (size_t i = 0; i < count; i++) {
        km_audit_values values = km_audit_values_of(records[i]);
        km_audit_head claimed = {0};
        uint64_t good_before = tally.records;
        if (km_audit_head_of(records[i], &claimed).code == KM_OK)
            KM_TRY(check_record(&check, &values, &claimed));
        authentic[i] = tally.records > good_before;
        check.head = claimed;
    }
    return KM_SUCCESS;
}
