// The optional audit record of each operation on data. The loop only fills a buffer; a thread of its own writes.
#pragma once

#include "common/options/options.h"
#include "coordinator/audit/event.h"
#include "coordinator/database/threads.h"

typedef struct km_usage_log km_usage_log;

typedef struct {
    uint64_t records, lost;
    bool failing;
} km_usage_log_state;

extern const km_option km_usage_log_options[];

// Leaves *out NULL without --audit-dir or --usage-log-to.
KM_RESULT km_usage_log_start(km_database *database, const km_options *options, const char *coordinator_id,
                             km_usage_log **out);
// Refuses a call if the log cannot keep up and the operator chose refusal over loss. The message names the
// cause. The log recovers by itself, whether or not calls arrive.
KM_RESULT km_usage_log_admit(const km_usage_log *log);
void km_usage_log_add(km_usage_log *log, const km_audit_event *event);
// For a call that was refused before it was admitted. Callers can cause any number of these, so only so many a second
// are kept, and none of them can fill the backlog. The database's log counts them all.
void km_usage_log_add_refused(km_usage_log *log, const km_audit_event *event);
// Has the open file closed, and the next one begun.
void km_usage_log_reopen(km_usage_log *log);
km_usage_log_state km_usage_log_describe(const km_usage_log *log);
// Writes what is left and an end record. It blocks: for shutdown, once the loop has stopped.
void km_usage_log_close(km_usage_log *log);
