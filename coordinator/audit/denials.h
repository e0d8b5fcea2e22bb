// Writes denials to the database's audit log, within a bound: past it they are only counted, and the count is written.
// Call it on the loop's thread. Records are written in batches, by a database thread of its own.
#pragma once

#include "coordinator/audit/event.h"
#include "coordinator/database/threads.h"

typedef struct km_denials km_denials;

KM_RESULT km_denials_start(km_database *database, km_denials **out);
void km_denials_add(km_denials *denials, const km_audit_event *event, const char *detail);
// A known caller's call was refused for a rate limit, for overload or the like. Such calls are counted, and a record
// stands for all that were alike.
void km_denials_add_refusal(km_denials *denials, const km_audit_event *event, const char *detail);
// Copies any other record, to be written with the denials. The caller bounds the rate.
void km_denials_add_record(km_denials *denials, const Pb__AuditRecord *record);
// The coordinator is about to stop: from now on, counts of refusals are written without delay.
void km_denials_drain(km_denials *denials);
uint64_t km_denials_total(const km_denials *denials);
// Whether some have yet to reach the database.
bool km_denials_pending(const km_denials *denials);
