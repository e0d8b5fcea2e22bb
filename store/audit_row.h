// A row of the table "audit_records", for the files of store/ that select or insert one.
#pragma once

#include "store/sql.h"

#define KM_AUDIT_COLUMNS \
    "sequence, time_us, namespace, principal, accessor, address, operation, subject, outcome, detail, mac"

Pb__AuditRecord *km_audit_row_decode(const km_rows *rows, size_t row, km_arena *arena);
