// Checks archives of audit records. Only the cluster has the audit key, so a coordinator checks their MACs.
#pragma once

#include "client/kmsctl/cli/command.h"
#include "common/formats/audit_head.h"

enum { KM_MAX_AUDIT_ARCHIVES = 10000 };

// Archives that are intact, and that together hold one unbroken stretch of the chain.
typedef struct {
    struct km_checked_archive *files;
    size_t count;
    km_audit_head previous, last; // Before the first record, and after the last.
    bool ends_under_retired_key;  // As in VerifyAuditResponse.
} km_audit_archives;

// The paths end with NULL, and there is at least one. They may come in any order, and may overlap.
// *out lives in cli->arena.
KM_RESULT km_audit_archives_check(km_cli *cli, const char *const *paths, km_audit_archives *out);
// Whether their chain passes through that head.
KM_RESULT km_audit_archives_hold(const km_audit_archives *archives, const km_audit_head *head, bool *out);
// Fails unless they reach the log in the database, and agree with it.
KM_RESULT km_audit_archives_check_join(km_cli *cli, const km_audit_archives *archives);

// One call of VerifyAudit on the log in the database. *start is its checkpoint, or all zero.
KM_RESULT km_audit_verify_stretch(km_cli *cli, const char *after_head, Pb__VerifyAuditResponse **out,
                                  km_audit_head *start);
