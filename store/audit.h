// The audit log of changes and denials: a chain in which each record's MAC covers the one before it.
#pragma once

#include "store/transaction.h"

enum { KM_AUDIT_MAX_FIELD_BYTES = 512, KM_AUDIT_RECORDS_PER_CHECK = 5000 };

// Adds a record in the open change, so that neither commits without the other. The store gives the sequence and the
// MAC, and the time if that is 0. Text is made printable and cut at KM_AUDIT_MAX_FIELD_BYTES.
KM_RESULT km_store_audit(km_store *store, const Pb__AuditRecord *record);
// Likewise for several, in one transaction of their own.
KM_RESULT km_store_audit_denials(km_store *store, Pb__AuditRecord **records, size_t count);

typedef struct {
    int64_t after, through; // Sequence numbers.
} km_audit_range;

// Looks at a bounded stretch of the namespace's records in the range, from the end that the filter asks for, and gives
// up to `limit` that match. *reached is the last record that it covered, or 0 if it covered the whole range.
KM_RESULT km_store_list_audit(km_store *store, const char *namespace, const Pb__ListAuditRequest *filter,
                              km_audit_range range, size_t limit, km_arena *arena, Pb__ListAuditResponse *out,
                              int64_t *reached);
// Checks one stretch, as VerifyAudit describes. A broken chain is no failure: it is reported in out->fault.
KM_RESULT km_store_verify_audit(km_store *store, const char *after_head, km_arena *arena, Pb__VerifyAuditResponse *out);
// The same, or a check of the request's archived records if it has any.
KM_RESULT km_store_verify_audit_request(km_store *store, const Pb__VerifyAuditRequest *request, km_arena *arena,
                                        Pb__VerifyAuditResponse *out);
// The first stretch, but no further than that sequence.
KM_RESULT km_store_verify_oldest_audit(km_store *store, int64_t through, km_arena *arena, Pb__VerifyAuditResponse *out);
// For records that were read, in order, in the open snapshot. authentic[i] says whether that one's MAC is right, given
// the MAC that is stored for the record before it. So a fault does not count against all that follow it.
KM_RESULT km_store_check_audit_records(km_store *store, Pb__AuditRecord *const *records, size_t count, bool *authentic);
