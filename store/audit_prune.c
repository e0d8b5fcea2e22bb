#include "store/audit_prune.h"

#include "store/audit.h"
#include "store/audit_chain.h"
#include "store/presence.h"
#include "store/token_origins.h"

// A log that has never been shipped has no records that wait.
static KM_RESULT count_unshipped(km_store *store, int64_t after, int64_t through, int64_t *out) {
    return km_sql_number(store,
                         "SELECT coalesce((SELECT greatest($2 - greatest(sequence, $1), 0) FROM audit_shipping), 0)",
                         KM_VALUES(km_number_value(after), km_number_value(through)), out);
}

static KM_RESULT check_in_log(km_store *store, const km_audit_head *start, const km_audit_head *head) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT sequence, mac FROM audit_records WHERE sequence = $1",
                  KM_VALUES(km_number_value(head->sequence)), &rows));
    km_audit_head stored = rows.count > 0 ? km_audit_head_in(&rows, 0, 1) : *start;
    if (!km_audit_head_equal(&stored, head))
        return km_fail(KM_PRECONDITION, "record %lld of this log is not the head that was given; nothing was pruned",
                       (long long)head->sequence);
    return KM_SUCCESS;
}

km_status km_store_plan_audit_pruning(km_store *store, const km_audit_head *through, bool unshipped,
                                      km_audit_pruning *out) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    km_audit_head start;
    KM_TRY(km_audit_chain_read_start(store, &start));
    *out = (km_audit_pruning){.last = start};
    if (through->sequence >= start.sequence)
        KM_TRY(check_in_log(store, &start, through));
    if (through->sequence <= start.sequence)
        return KM_SUCCESS;

    int64_t waiting = 0;
    KM_TRY(count_unshipped(store, start.sequence, through->sequence, &waiting));
    if (waiting > 0 && !unshipped)
        return km_fail(KM_PRECONDITION,
                       "%lld of these records have not yet been shipped by a coordinator with --audit-log-to; wait for "
                       "that, or prune them all the same with --unshipped",
                       (long long)waiting);

    KM_AUTO(km_arena) arena = {0};
    Pb__VerifyAuditResponse checked = PB__VERIFY_AUDIT_RESPONSE__INIT;
    KM_TRY(km_store_verify_oldest_audit(store, through->sequence, &arena, &checked));
    if (checked.fault[0])
        return km_fail(KM_DATA_LOSS, "the audit log is not intact, and pruning would hide that: %s", checked.fault);
    out->records = (int64_t)checked.records;
    return km_audit_head_parse(km_span_of(checked.head), &out->last);
}

km_status km_store_prune_audit(km_store *store, km_audit_pruning *batch) {
    km_audit_head start;
    KM_TRY(km_audit_chain_read_start(store, &start));
    batch->records = KM_MAX(batch->last.sequence - start.sequence, 0);
    if (batch->records == 0)
        return KM_SUCCESS;

    KM_TRY(km_store_require_upgrade(store, "a pruned audit log"));
    KM_TRY(count_unshipped(store, start.sequence, batch->last.sequence, &batch->unshipped));
    KM_TRY(km_store_keep_token_origins(store, batch->last.sequence));
    KM_TRY(km_sql(store, "DELETE FROM audit_records WHERE sequence > $1 AND sequence <= $2",
                  KM_VALUES(km_number_value(start.sequence), km_number_value(batch->last.sequence)), NULL));
    return km_audit_chain_write_start(store, &batch->last);
}

km_status km_store_read_audit_checkpoint(km_store *store, km_arena *arena, const char **out) {
    km_audit_head start;
    KM_TRY(km_audit_chain_read_start(store, &start));
    *out = start.sequence > 0 ? km_audit_head_text(&start, arena) : "";
    return KM_SUCCESS;
}

km_status km_store_restore_audit_checkpoint(km_store *store, const char *checkpoint) {
    km_audit_head start;
    KM_TRY(km_audit_head_parse(km_span_of(checkpoint), &start));
    if (start.sequence == 0)
        return KM_SUCCESS;
    KM_TRY(km_store_require_schema(store));
    return km_audit_chain_write_start(store, &start);
}
