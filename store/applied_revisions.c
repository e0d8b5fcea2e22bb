#include "store/applied_revisions.h"

#include "common/base/clock.h"
#include "store/lookup.h"
#include "store/sql.h"

enum { ASK_AGAIN_MS = 10 };

km_status km_store_report_revision(km_store *store, const char *coordinator_id, int64_t revision) {
    return km_sql(store,
                  "INSERT INTO applied_revisions (coordinator_id, revision, seen_us) VALUES ($1, $2, " KM_SQL_NOW_US ")"
                  " ON CONFLICT (coordinator_id) DO UPDATE SET revision = $2, seen_us = excluded.seen_us",
                  KM_VALUES(km_text_value(coordinator_id), km_number_value(revision)), NULL);
}

// A poll that fails is no error: waiting out the lease needs no database.
void km_store_await_coordinators(km_store *store) {
    int64_t lease_end_us = km_now_us() + KM_REVISION_LEASE_MS * KM_US_PER_MS;
    int64_t wanted = 0; // The revision at the first poll, which includes the commit.
    while (km_now_us() < lease_end_us) {
        km_changes found;
        if (km_store_poll(store, "", 0, NULL, &found).code == KM_OK) {
            if (wanted == 0)
                wanted = found.revision;
            if (found.others_revision >= wanted)
                return;
        }
        struct timespec pause = km_timespec(ASK_AGAIN_MS * KM_US_PER_MS);
        nanosleep(&pause, NULL);
    }
}
