#include "store/audit_shipping.h"

#include "store/audit.h"
#include "store/audit_row.h"
#include "store/current_keys.h"

// A position past the end of the log was not written by Keymill. Everything is then shipped again.
#define LAST_RECORD "(SELECT coalesce(max(sequence), 0) FROM audit_records)"
#define POSITION "(CASE WHEN audit_shipping.sequence > " LAST_RECORD " THEN 0 ELSE audit_shipping.sequence END)"

km_status km_store_count_unshipped_audit(km_store *store, int64_t *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " LAST_RECORD " - greatest(" POSITION ", (SELECT min(sequence) - 1 FROM audit_records))"
                  " FROM audit_shipping",
                  NULL, &rows));
    if (rows.count > 0) {
        *out = km_rows_number(&rows, 0, 0);
        return KM_SUCCESS;
    }
    KM_TRY(km_sql(store, "INSERT INTO audit_shipping DEFAULT VALUES ON CONFLICT DO NOTHING", NULL, NULL));
    return km_sql_number(store, "SELECT coalesce(max(sequence) - min(sequence) + 1, 0) FROM audit_records", NULL, out);
}

km_status km_store_lease_audit_batch(km_store *store, const char *coordinator_id, km_arena *arena,
                                     km_shipping_batch *out) {
    *out = (km_shipping_batch){0};
    // A coordinator that could not check the records leaves the lease to the others.
    KM_TRY(km_store_need_keys(store));
    KM_TRY(km_store_follow_keys(store));

    // A lease that ends further ahead than any can is left from before the database's clock was set back.
    KM_AUTO(km_rows) leased = {0};
    KM_TRY(km_sql(store,
                  "UPDATE audit_shipping SET sequence = " POSITION ", holder = $1, lease_end = " KM_SQL_NOW " + $2"
                  " WHERE sequence <> " LAST_RECORD " AND (holder IN ('', $1) OR lease_end NOT BETWEEN " KM_SQL_NOW
                  " AND " KM_SQL_NOW " + 2 * $2) RETURNING sequence, (SELECT encode(id, 'hex') FROM cluster)",
                  KM_VALUES(km_text_value(coordinator_id), km_number_value(KM_SHIPPING_LEASE_SECONDS)), &leased));
    if (leased.count == 0)
        return KM_SUCCESS;
    out->after = km_rows_number(&leased, 0, 0);
    out->cluster_id = km_rows_text(&leased, 0, 1, arena);

    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " KM_AUDIT_COLUMNS " FROM audit_records WHERE sequence > $1 ORDER BY sequence LIMIT $2",
                  KM_VALUES(km_number_value(out->after), km_number_value(KM_SHIPPING_BATCH_RECORDS)), &rows));
    out->records = KM_ARENA_NEW(arena, Pb__AuditRecord *, rows.count);
    for (; out->count < rows.count; out->count++)
        out->records[out->count] = km_audit_row_decode(&rows, out->count, arena);
    out->authentic = KM_ARENA_NEW(arena, bool, rows.count);
    return km_store_check_audit_records(store, out->records, out->count, out->authentic);
}

// After a failover that lost commits, another record may have the number of the one that was sent. So the MAC is
// compared too.
km_status km_store_finish_audit_batch(km_store *store, const char *coordinator_id, const km_shipping_batch *batch,
                                      size_t sent) {
    const Pb__AuditRecord none = PB__AUDIT_RECORD__INIT;
    const Pb__AuditRecord *last = sent > 0 ? batch->records[sent - 1] : &none;
    return km_sql(
        store,
        "UPDATE audit_shipping SET holder = CASE WHEN holder = $1 THEN '' ELSE holder END,"
        " sequence = greatest(sequence,"
        "  (SELECT r.sequence FROM audit_records r WHERE r.sequence = $2 AND encode(r.mac, 'hex') = $3))",
        KM_VALUES(km_text_value(coordinator_id), km_number_value((int64_t)last->sequence), km_text_value(last->mac)),
        NULL);
}
