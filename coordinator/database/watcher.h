// Follows the database: migrates it, polls its revision, and tells of what has changed.
#pragma once

#include "coordinator/database/threads.h"
#include "store/lookup.h"

typedef struct km_watcher km_watcher;

typedef struct {
    int64_t max_staleness_ms;
    // All on the loop's thread. What `cluster` gets lasts until it runs again.
    void (*changed)(void *context, const km_change *change);
    void (*lost_track)(void *context);
    void (*cluster)(void *context, const km_cluster_record *cluster, Pb__DrainRequest *const *drains,
                    size_t drain_count);
    void (*cannot_go_on)(void *context, const km_status *why);
    void *context;
} km_watcher_config;

typedef struct {
    bool reachable;
    int64_t revision;
    int64_t staleness_us; // Since the last poll that succeeded was sent.
    uint64_t rollbacks;
} km_watcher_state;

KM_RESULT km_watcher_start(km_database *database, const km_watcher_config *config, km_watcher **out);
// KM_OK while caches may be trusted.
KM_RESULT km_watcher_check(const km_watcher *watcher);
km_watcher_state km_watcher_describe(const km_watcher *watcher);
const char *km_watcher_cluster_id(const km_watcher *watcher);
// Applies what another connection polled since a revision that km_watcher_describe gave.
void km_watcher_catch_up(km_watcher *watcher, const km_changes *changes);
