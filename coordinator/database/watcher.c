#include "coordinator/database/watcher.h"

#include "common/clock.h"
#include "common/encoding.h"
#include "common/log.h"
#include "store/presence.h"

struct km_watcher {
    km_watcher_config config;
    km_database_threads *thread;
    km_step tick;
    int64_t revision;
    int64_t trusted_until_us;
    km_status trouble; // Of the last poll.
    uint64_t rollbacks;
    bool cluster_changed;
    char cluster_id[2 * KM_ID_BYTES + 1];
    km_arena cluster_arena;
    km_cluster_record cluster;

    // The poll that is under way.
    km_errand errand;
    bool polling;
    struct {
        int64_t since, sent_us;
        bool migrate, read_cluster;
        km_changes changes;
        km_cluster_record cluster;
        Pb__DrainRequest **drains;
        size_t drain_count;
    } poll;
    km_status migration;
};

static km_status run_poll(km_errand *errand, km_store *store) {
    km_watcher *watcher = KM_CONTAINER(errand, km_watcher, errand);
    if (watcher->poll.migrate) {
        watcher->migration = km_store_migrate(store);
        KM_TRY(watcher->migration);
    }
    KM_TRY(km_store_poll(store, watcher->poll.since, &errand->arena, &watcher->poll.changes));
    if (!watcher->poll.read_cluster)
        return KM_SUCCESS;
    KM_TRY(km_store_load_cluster(store, &errand->arena, &watcher->poll.cluster));
    return km_store_list_drains(store, &errand->arena, &watcher->poll.drains, &watcher->poll.drain_count);
}

static void start_poll(void *context) {
    km_watcher *watcher = context;
    if (watcher->polling)
        return;
    watcher->polling = true;
    watcher->poll.since = watcher->revision;
    watcher->poll.sent_us = watcher->tick.loop->now_us;
    watcher->poll.migrate = watcher->cluster_id[0] == '\0';
    watcher->poll.read_cluster = watcher->cluster_changed;
    watcher->cluster_changed = false;
    km_database_threads_submit(watcher->thread, &watcher->errand);
}

static void lose_track(km_watcher *watcher, int64_t revision) {
    // The first poll reads the cluster anyway.
    watcher->cluster_changed |= watcher->revision != 0 || !watcher->poll.read_cluster;
    watcher->revision = revision;
    watcher->config.lost_track(watcher->config.context);
}

void km_watcher_catch_up(km_watcher *watcher, const km_changes *changes) {
    // The watcher's own next poll finds that too, and raises the alarm.
    if (changes->diverged || changes->revision <= watcher->revision)
        return;
    if (changes->incomplete) {
        lose_track(watcher, changes->revision);
    } else {
        for (const km_change *change = changes->changes; change < changes->changes + changes->count; change++) {
            if (change->revision <= watcher->revision)
                continue;
            watcher->cluster_changed |= change->kind == KM_CHANGED_CLUSTER;
            watcher->config.changed(watcher->config.context, change);
        }
        watcher->revision = changes->revision;
    }
    if (watcher->cluster_changed)
        start_poll(watcher);
}

static void take_cluster(km_watcher *watcher) {
    char id[sizeof watcher->cluster_id];
    km_hex_format(KM_SPAN(watcher->poll.cluster.id), id);
    if (watcher->cluster_id[0] && strcmp(id, watcher->cluster_id) != 0) {
        km_status why =
            km_fail(KM_PRECONDITION, "the database now holds the cluster %s, not %s", id, watcher->cluster_id);
        watcher->config.cannot_go_on(watcher->config.context, &why);
        return;
    }
    memcpy(watcher->cluster_id, id, sizeof id);
    __attribute__((unused)) KM_AUTO(km_arena) previous = watcher->cluster_arena; // Freed on return.
    watcher->cluster_arena = watcher->errand.arena;
    watcher->errand.arena = (km_arena){0};
    watcher->cluster = watcher->poll.cluster;
    watcher->config.cluster(watcher->config.context, &watcher->cluster, watcher->poll.drains,
                            watcher->poll.drain_count);
}

static void take_poll(km_watcher *watcher) {
    const km_changes *changes = &watcher->poll.changes;
    watcher->trusted_until_us = watcher->poll.sent_us + watcher->config.max_staleness_ms * KM_US_PER_MS;
    if (changes->diverged) {
        km_log(KM_LOG_ERROR,
               "the database went back: it no longer has a revision that it had, so acknowledged changes may be lost",
               "was", KM_LOG_NUMBER(watcher->poll.since), "now", KM_LOG_NUMBER(changes->revision));
        watcher->rollbacks++;
        lose_track(watcher, changes->revision);
    } else {
        km_watcher_catch_up(watcher, changes);
    }
    if (watcher->poll.read_cluster)
        take_cluster(watcher);
}

static void poll_is_done(km_errand *errand) {
    km_watcher *watcher = KM_CONTAINER(errand, km_watcher, errand);
    const km_status *status = &errand->status;
    if (status->code == KM_OK && watcher->trouble.code != KM_OK)
        km_log(KM_LOG_INFO, "the database answers");
    else if (status->code != KM_OK && strcmp(status->message, watcher->trouble.message) != 0)
        km_log(KM_LOG_WARNING, "cannot read the database", "cause", status->message);
    watcher->trouble = *status;
    if (status->code == KM_OK)
        take_poll(watcher);
    else
        watcher->cluster_changed |= watcher->poll.read_cluster;
    if (watcher->migration.code == KM_PRECONDITION)
        watcher->config.cannot_go_on(watcher->config.context, &watcher->migration);
    km_arena_free(&errand->arena);
    watcher->polling = false;
    if (status->code == KM_OK && watcher->cluster_changed)
        start_poll(watcher);
}

km_status km_watcher_start(km_database *database, const km_watcher_config *config, km_watcher **out) {
    km_watcher *watcher = *out = KM_NEW(km_watcher);
    watcher->config = *config;
    watcher->errand = (km_errand){.run = run_poll, .done = poll_is_done};
    watcher->trouble = km_fail(KM_UNAVAILABLE, "the coordinator is starting");
    watcher->cluster_changed = true;
    KM_TRY(km_database_threads_start(database, 1, &watcher->thread));
    km_step_init(&watcher->tick, database->loop, start_poll, watcher);
    km_step_repeat(&watcher->tick, KM_TICK_MS);
    start_poll(watcher);
    return KM_SUCCESS;
}

km_status km_watcher_check(const km_watcher *watcher) {
    if (watcher->tick.loop->now_us < watcher->trusted_until_us)
        return KM_SUCCESS;
    const char *cause = watcher->trouble.code == KM_OK ? "it does not answer" : watcher->trouble.message;
    if (watcher->trusted_until_us == 0)
        return km_fail(KM_UNAVAILABLE, "this coordinator has not read the database yet: %s", cause);
    return km_fail(KM_UNAVAILABLE,
                   "this coordinator's caches are stale: it has not reached the database within --max-staleness: %s",
                   cause);
}

km_watcher_state km_watcher_describe(const km_watcher *watcher) {
    int64_t polled_us = watcher->trusted_until_us - watcher->config.max_staleness_ms * KM_US_PER_MS;
    int64_t staleness_us = watcher->trusted_until_us ? watcher->tick.loop->now_us - polled_us : 0;
    return (km_watcher_state){.reachable = watcher->trouble.code == KM_OK && staleness_us < 2 * KM_US_PER_SECOND,
                              .revision = watcher->revision,
                              .staleness_us = staleness_us,
                              .rollbacks = watcher->rollbacks};
}

const char *km_watcher_cluster_id(const km_watcher *watcher) {
    return watcher->cluster_id;
}
