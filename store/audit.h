// The audit log of changes and denials: a chain in which each record's MAC covers the one before it.
#pragma once

#include "store/transaction.h"

// Adds a record in the open change, so that neither commits without the other. The store gives the sequence and the
// MAC, and the time if that is 0. Text is made printable and cut at 512 bytes a field.
KM_RESULT km_store_audit(km_store *store, const Pb__AuditRecord *record);
// Likewise for several, in one transaction of their own.
KM_RESULT km_store_audit_denials(km_store *store, Pb__AuditRecord **records, size_t count);

// Looks at a bounded stretch of the namespace's records after that sequence, and gives up to `limit` that match.
// *resume is where to go on, or 0 at the end.
KM_RESULT km_store_list_audit(km_store *store, const char *namespace, const Pb__ListAuditRequest *filter, int64_t after,
                              size_t limit, km_arena *arena, Pb__ListAuditResponse *out, int64_t *resume);
// Checks one stretch, as VerifyAudit describes. A broken chain is no failure: it is reported in out->fault.
KM_RESULT km_store_verify_audit(km_store *store, const char *after_head, km_arena *arena, Pb__VerifyAuditResponse *out);
