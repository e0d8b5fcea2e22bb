// The links and the two ends of the audit chain, for the files of store/ that extend, check or prune it.
#pragma once

#include "common/formats/audit_head.h"
#include "store/audit_row.h"

// The places in KM_AUDIT_COLUMNS.
enum { KM_AUDIT_SEQUENCE, KM_AUDIT_TIME_US, KM_AUDIT_FIRST_TEXT, KM_AUDIT_MAC = 10 };

// A record's columns, and the end of the list.
typedef struct {
    km_value at[KM_AUDIT_MAC + 2];
} km_audit_values;

// All but the MAC. The text is borrowed.
km_audit_values km_audit_values_of(const Pb__AuditRecord *record);
// Moves the head over a record. Its MAC column then borrows the head's.
KM_RESULT km_audit_chain_extend(const km_store_keys *keys, km_audit_values *values, km_audit_head *head);
// From a row whose first column is the sequence.
km_audit_head km_audit_head_in(const km_rows *rows, size_t row, int mac_column);
// The last record that was written, which is not authenticated.
KM_RESULT km_audit_chain_read_end(km_store *store, km_audit_head *out);
// The last record that was pruned, or all zero. KM_DATA_LOSS if the checkpoint fails authentication.
KM_RESULT km_audit_chain_read_start(km_store *store, km_audit_head *out);
// In the open change.
KM_RESULT km_audit_chain_write_start(km_store *store, const km_audit_head *start);
