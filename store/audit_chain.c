#include "store/audit_chain.h"

#include "store/row_mac.h"

km_audit_values km_audit_values_of(const Pb__AuditRecord *record) {
    return (km_audit_values){{km_number_value((int64_t)record->sequence), km_number_value(record->time_us),
                              km_text_value(record->namespace_), km_text_value(record->principal),
                              km_text_value(record->accessor), km_text_value(record->address),
                              km_text_value(record->operation), km_text_value(record->subject),
                              km_text_value(record->outcome), km_text_value(record->detail)}};
}

km_status km_audit_chain_extend(const km_store_keys *keys, km_audit_values *values, km_audit_head *head) {
    values->at[KM_AUDIT_MAC] = km_bytes_value(KM_SPAN(head->mac));
    head->sequence++;
    return km_mac_values(keys->audit, "keymill audit v1", values->at, head->mac);
}

km_audit_head km_audit_head_in(const km_rows *rows, size_t row, int mac_column) {
    km_audit_head head = {.sequence = km_rows_number(rows, row, KM_AUDIT_SEQUENCE)};
    km_span mac = km_rows_span(rows, row, mac_column);
    if (mac.len == sizeof head.mac)
        memcpy(head.mac, mac.data, mac.len);
    return head;
}

km_status km_audit_chain_read_end(km_store *store, km_audit_head *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT audit_sequence, audit_mac FROM head", NULL, &rows));
    if (rows.count != 1)
        return km_fail(KM_DATA_LOSS,
                       "the table 'head' has lost its row; keep this database, and restore a backup into an empty one");
    *out = km_audit_head_in(&rows, 0, 1);
    return KM_SUCCESS;
}

km_status km_audit_chain_read_start(km_store *store, km_audit_head *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT sequence, record_mac, mac FROM audit_checkpoint ORDER BY sequence DESC LIMIT 1", NULL,
                  &rows));
    *out = (km_audit_head){0};
    if (rows.count == 0)
        return KM_SUCCESS;
    KM_TRY(km_row_check(store, "audit_checkpoint", &rows, 0, NULL));
    *out = km_audit_head_in(&rows, 0, 1);
    return KM_SUCCESS;
}

km_status km_audit_chain_write_start(km_store *store, const km_audit_head *start) {
    KM_TRY(km_sql(store, "DELETE FROM audit_checkpoint", NULL, NULL));
    return km_row_write(store, "audit_checkpoint",
                        "INSERT INTO audit_checkpoint (sequence, record_mac, mac) VALUES ($1, $2, $3)",
                        KM_VALUES(km_number_value(start->sequence), km_bytes_value(KM_SPAN(start->mac))));
}
