// How a change learns that every coordinator acts on it.
//
// A coordinator reports the revision that it acts on, and then polls for changes. For one lease after it sent that
// report it knows that others wait for it. A change is therefore safe to acknowledge once each coordinator with a
// lease has reported its revision, or else one lease after the commit: by then every lease comes from a later poll.
#pragma once

#include "store/store.h"

enum { KM_REVISION_LEASE_MS = 1000 };

// The lowest revision among coordinators with a lease but $1, or KM_NO_OTHER_COORDINATOR. One of release 1.0.0 shows
// itself only in the table "coordinators". It never reports, so it counts as revision 0.
#define KM_SQL_OTHERS_REVISION                                                      \
    "(SELECT coalesce(min(coalesce(a.revision, 0)), 9223372036854775807)"           \
    " FROM applied_revisions a FULL JOIN coordinators c ON c.id = a.coordinator_id" \
    " WHERE coalesce(a.coordinator_id, c.id) <> $1 AND coalesce(a.seen_us, c.seen_us) > " KM_SQL_NOW_US " - 1000000)"
_Static_assert(KM_REVISION_LEASE_MS == 1000, "KM_SQL_OTHERS_REVISION spells the lease in microseconds");

KM_RESULT km_store_report_revision(km_store *store, const char *coordinator_id, int64_t revision);
// For offline commands, after a commit: blocks until every healthy coordinator acts on it, which is one lease at most.
void km_store_await_coordinators(km_store *store);
