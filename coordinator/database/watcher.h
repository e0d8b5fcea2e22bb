// Follows the database: migrates it, polls its revision, and passes on what has changed. It also reports the revision
// that this coordinator acts on, and learns the others': store/applied_revisions.h explains why.
#pragma once

#include "coordinator/database/threads.h"
#include "store/lookup.h"

typedef struct km_watcher km_watcher;

typedef struct {
    const char *coordinator_id;
    int64_t max_staleness_ms;
    // These all run on the loop's thread. What `cluster` gets lasts until it runs again.
    void (*changed)(void *context, const km_change *change);
    void (*lost_track)(void *context); // Anything may have changed.
    void (*cluster)(void *context, const km_cluster_record *cluster, Pb__DrainRequest *const *drains,
                    size_t drain_count);
    void (*cannot_go_on)(void *context, const km_status *why);
    void (*polled)(void *context); // After each poll that succeeded, once all that it found has been told.
    void *context;
} km_watcher_config;

typedef struct {
    bool reachable, last_poll_failed;
    int64_t revision;
    int64_t staleness_us; // Since the last poll that succeeded was sent.
    uint64_t rollbacks;
    int64_t applied_everywhere; // This coordinator and every other healthy one act on this revision.
    int64_t clock_skew_us;      // How far this machine's clock is ahead of the database's.
} km_watcher_state;

KM_RESULT km_watcher_start(km_database *database, const km_watcher_config *config, km_watcher **out);
// KM_OK while caches may be trusted.
KM_RESULT km_watcher_check(const km_watcher *watcher);
km_watcher_state km_watcher_describe(const km_watcher *watcher);
const char *km_watcher_cluster_id(const km_watcher *watcher);
// Whether changes may have been acknowledged without waiting for this coordinator, because it has not polled in time.
bool km_watcher_lease_ended(const km_watcher *watcher);
// KM_UNAVAILABLE while the database answers, but its commits are stuck.
KM_RESULT km_watcher_check_commits(const km_watcher *watcher);
// A km_now_us time as Unix seconds by the database's clock, which all coordinators share. For any thread.
int64_t km_watcher_database_time(const km_watcher *watcher, int64_t now_us);
// Whether a namespace is named KM_VAULT_ROOT_NAMESPACE. True until the database has been read. For any thread.
bool km_watcher_has_root_namespace(const km_watcher *watcher);
// A sentence on the two clocks, or NULL if they agree.
const char *km_watcher_clock_warning(const km_watcher *watcher, km_arena *arena);
// Polls often for a moment, because a change waits to hear from the other coordinators.
void km_watcher_hurry(km_watcher *watcher);
// Applies what another connection polled since a revision that km_watcher_describe gave.
void km_watcher_catch_up(km_watcher *watcher, const km_changes *changes);
