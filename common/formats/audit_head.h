// A place in the audit log's chain, and its text "SEQUENCE:MAC".
#pragma once

#include "common/formats/protobuf.h"

// Before the first record it is all zero.
typedef struct {
    int64_t sequence;
    uint8_t mac[32];
} km_audit_head;

// Empty text is the place before the first record.
KM_RESULT km_audit_head_parse(km_span text, km_audit_head *out);
// The place after that record.
KM_RESULT km_audit_head_of(const Pb__AuditRecord *record, km_audit_head *out);
const char *km_audit_head_text(const km_audit_head *head, km_arena *arena);
bool km_audit_head_equal(const km_audit_head *a, const km_audit_head *b);
