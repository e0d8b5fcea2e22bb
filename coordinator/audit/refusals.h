// Counts the calls of known callers that were refused, in groups with the same token, namespace, method and status
// code. A group's first record is due at once and the next after ten seconds, so a flood makes few records.
#pragma once

#include "common/base/buffer.h"
#include "coordinator/audit/event.h"

// Calls that would need one group more are counted together.
enum { KM_MAX_REFUSAL_GROUPS = 256, KM_MAX_REFUSAL_RECORDS = KM_MAX_REFUSAL_GROUPS + 1 };
enum { KM_REFUSAL_PERIOD_MS = 10000 };

// Start with {0}.
typedef struct {
    uint64_t uncollected; // Calls that are in no record yet.

    struct km_refusal_group *groups;
    km_buffer id;
    uint64_t ungrouped;
    int64_t ungrouped_due_us;
} km_refusals;

// event->token is not NULL.
void km_refusals_count(km_refusals *refusals, const km_audit_event *event, const char *detail);
// Makes the records that are due, or with `all` every one that has a count. Returns how many.
size_t km_refusals_collect(km_refusals *refusals, int64_t now_us, bool all, km_arena *arena,
                           Pb__AuditRecord *out[KM_MAX_REFUSAL_RECORDS]);
void km_refusals_free(km_refusals *refusals);
