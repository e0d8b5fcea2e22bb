// run_poll runs on the watcher's database thread, and all else on the loop's. While `polling` is set, run_poll writes
// the results in `poll`, and `migration`, so the loop's thread reads those only once the poll is done.
//
// A poll is not the only source of changes: km_watcher_catch_up may apply newer ones while a poll is under way. So the
// results of a poll can be out of date, and each change at or below `revision` is skipped.
#include "coordinator/database/watcher.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/formats/encoding.h"
#include "store/applied_revisions.h"
#include "store/namespaces.h"
#include "store/presence.h"
#include "store/transaction.h"

// A lone coordinator polls every tick. With others it polls more often, because a change on any of them is acknowledged
// only once this one has seen it. One change is often followed by more, so it polls faster still for a moment after
// each.
enum { SHARED_PERIOD_MS = 40, HURRIED_PERIOD_MS = 4, HURRY_FOR_MS = 100 };
enum { MAX_CLOCK_SKEW_SECONDS = 10, REPORT_EVERY_US = KM_REVISION_LEASE_MS * 1000 / 5 };

struct km_watcher {
    km_watcher_config config;
    km_database_threads *thread;
    km_timer tick;
    int64_t revision;       // The changes up to this one have been passed on.
    int64_t applied;        // It lags `revision` while a change to the cluster's own rows is still to be read.
    int64_t others_applied; // Every other healthy coordinator acts on this revision.
    bool has_peers;
    int64_t reported, reported_us; // The last revision that it told the database it had applied, and when.
    int64_t lease_until_us, trusted_until_us, hurry_until_us;
    _Atomic int64_t clock_offset_us; // See km_changes.
    bool clock_is_off;
    km_status poll_status; // The outcome of the last poll.
    km_status commits;
    uint64_t rollbacks;
    bool cluster_changed;
    char cluster_id[2 * KM_ID_BYTES + 1];
    km_arena cluster_arena;
    km_cluster_record cluster;
    atomic_bool has_root_namespace;

    // The poll that is under way.
    km_database_task task;
    bool polling;
    struct {
        int64_t since, sent_us;
        int64_t applied;
        bool migrate, report, read_cluster;
        km_status reporting, commits;
        km_changes changes;
        km_cluster_record cluster;
        Pb__DrainRequest **drains;
        size_t drain_count;
        bool has_root_namespace;
    } poll;
    km_status migration;
};

static KM_RESULT run_poll(km_database_task *task, km_store *store) {
    km_watcher *watcher = KM_CONTAINER(task, km_watcher, task);
    if (watcher->poll.migrate) {
        watcher->migration = km_store_migrate(store);
        KM_TRY(watcher->migration);
    }

    // A failed report does not end the poll: a database that takes no writes can still keep the caches up to date.
    const char *id = watcher->config.coordinator_id;
    watcher->poll.reporting = KM_SUCCESS;
    if (watcher->poll.report)
        watcher->poll.reporting = km_store_report_revision(store, id, watcher->poll.applied);
    KM_TRY(km_store_poll(store, id, watcher->poll.since, &task->arena, &watcher->poll.changes));
    watcher->poll.commits = watcher->poll.reporting;
    if (watcher->poll.reporting.code == KM_OK)
        watcher->poll.commits = km_store_check_commits(store);

    if (!watcher->poll.read_cluster)
        return KM_SUCCESS;
    KM_TRY(km_store_load_cluster(store, &task->arena, &watcher->poll.cluster));
    km_status root = km_store_find_namespace(store, KM_VAULT_ROOT_NAMESPACE, NULL);
    if (root.code != KM_NOT_FOUND)
        KM_TRY(root);
    watcher->poll.has_root_namespace = root.code == KM_OK;
    return km_store_list_drains(store, &task->arena, &watcher->poll.drains, &watcher->poll.drain_count);
}

// Nobody waits for a lone coordinator's report, and one that joins is soon seen.
static bool has_revision_to_report(const km_watcher *watcher) {
    return watcher->applied != watcher->reported && watcher->has_peers;
}

static void start_poll(void *context) {
    km_watcher *watcher = context;
    if (watcher->polling)
        return;
    watcher->polling = true;
    watcher->poll.since = watcher->revision;
    watcher->poll.sent_us = watcher->tick.loop->now_us;
    watcher->poll.applied = watcher->applied;
    watcher->poll.report =
        has_revision_to_report(watcher) || watcher->poll.sent_us - watcher->reported_us >= REPORT_EVERY_US;
    watcher->poll.migrate = watcher->cluster_id[0] == '\0';
    watcher->poll.read_cluster = watcher->cluster_changed;
    watcher->cluster_changed = false;
    km_database_threads_submit(watcher->thread, &watcher->task);
}

// The changes up to this revision are not known one by one, so anything may have changed.
static void lose_track(km_watcher *watcher, int64_t revision) {
    // The first poll reads the cluster anyway.
    if (watcher->revision != 0 || !watcher->poll.read_cluster)
        watcher->cluster_changed = true;
    watcher->revision = revision;
    km_log_debug("emptying the caches", "revision", KM_LOG_NUMBER(revision));
    watcher->config.lost_track(watcher->config.context);
}

static void note_applied(km_watcher *watcher) {
    if (!watcher->cluster_changed && !(watcher->polling && watcher->poll.read_cluster))
        watcher->applied = watcher->revision;
}

static int poll_period_ms(const km_watcher *watcher) {
    if (watcher->poll_status.code != KM_OK || !watcher->has_peers)
        return KM_TICK_MS;
    return watcher->tick.loop->now_us < watcher->hurry_until_us ? HURRIED_PERIOD_MS : SHARED_PERIOD_MS;
}

// While a poll is under way, its end plans the next.
static void plan_poll(km_watcher *watcher) {
    if (watcher->polling)
        return;
    int64_t delay_us = watcher->poll.sent_us + poll_period_ms(watcher) * KM_US_PER_MS - watcher->tick.loop->now_us;
    bool is_urgent = watcher->cluster_changed || has_revision_to_report(watcher);
    if (delay_us <= 0 || (is_urgent && watcher->poll_status.code == KM_OK))
        start_poll(watcher);
    else
        km_timer_after(&watcher->tick, delay_us);
}

void km_watcher_hurry(km_watcher *watcher) {
    watcher->hurry_until_us = watcher->tick.loop->now_us + HURRY_FOR_MS * KM_US_PER_MS;
    plan_poll(watcher);
}

// A poll vouches only for the revisions that it saw: a coordinator may have joined between it and a later change.
static void take_others(km_watcher *watcher, const km_changes *changes) {
    int64_t applied = KM_MIN(changes->revision, changes->others_revision);
    watcher->others_applied = changes->diverged ? applied : KM_MAX(watcher->others_applied, applied);
    watcher->has_peers = changes->others_revision != KM_NO_OTHER_COORDINATOR;
}

static void take_changes(km_watcher *watcher, const km_changes *changes) {
    if (changes->revision <= watcher->revision)
        return;
    if (changes->incomplete) {
        lose_track(watcher, changes->revision);
    } else {
        for (const km_change *change = changes->changes; change < changes->changes + changes->count; change++) {
            if (change->revision <= watcher->revision)
                continue;
            if (change->kind == KM_CHANGED_CLUSTER)
                watcher->cluster_changed = true;
            // A token goes by its hash here, which stays out of the log.
            km_log_debug("took a change from the database", "revision", KM_LOG_NUMBER(change->revision), "kind",
                         km_change_kind_name(change->kind), "namespace", change->namespace, "name",
                         change->kind == KM_CHANGED_TOKEN ? "" : change->name);
            watcher->config.changed(watcher->config.context, change);
        }
        watcher->revision = changes->revision;
    }
    if (changes->count > 0)
        watcher->hurry_until_us = watcher->tick.loop->now_us + HURRY_FOR_MS * KM_US_PER_MS;
}

void km_watcher_catch_up(km_watcher *watcher, const km_changes *changes) {
    // The watcher's own next poll finds that too, and raises the alarm.
    if (changes->diverged || changes->revision == 0)
        return;
    take_changes(watcher, changes);
    take_others(watcher, changes);
    note_applied(watcher);
    plan_poll(watcher);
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
    watcher->has_root_namespace = watcher->poll.has_root_namespace;

    // The previous record is still borrowed until the callback has been given the new one.
    km_arena previous = watcher->cluster_arena;
    watcher->cluster_arena = watcher->task.arena;
    watcher->task.arena = (km_arena){0};
    watcher->cluster = watcher->poll.cluster;
    km_log_debug("read the cluster's keys", "generation", KM_LOG_NUMBER(watcher->cluster.row_mac_key->number),
                 "wrapping_key_rows", KM_LOG_NUMBER(watcher->cluster.wrapping_key_count), "revoked_certificates",
                 KM_LOG_NUMBER(watcher->cluster.revoked_count));
    watcher->config.cluster(watcher->config.context, &watcher->cluster, watcher->poll.drains,
                            watcher->poll.drain_count);
    km_arena_free(&previous);
}

static int64_t clock_skew_us(const km_watcher *watcher) {
    return watcher->trusted_until_us ? km_unix_us() - km_now_us() - watcher->clock_offset_us : 0;
}

const char *km_watcher_clock_warning(const km_watcher *watcher, km_arena *arena) {
    long long seconds = clock_skew_us(watcher) / KM_US_PER_SECOND;
    if (llabs(seconds) < MAX_CLOCK_SKEW_SECONDS)
        return NULL;
    return km_arena_printf(arena,
                           "the clock of coordinator %s is %lld s %s the database's; tokens expire by the database's "
                           "clock, but certificates and audit files use this one, so set both by NTP",
                           watcher->config.coordinator_id, llabs(seconds), seconds > 0 ? "ahead of" : "behind");
}

static void take_clock(km_watcher *watcher) {
    watcher->clock_offset_us = watcher->poll.changes.clock_offset_us;
    const char *warning = km_watcher_clock_warning(watcher, &watcher->task.arena);
    if (warning && !watcher->clock_is_off)
        km_log(KM_LOG_WARNING, "the clocks disagree", "cause", warning);
    else if (!warning && watcher->clock_is_off)
        km_log(KM_LOG_INFO, "the clocks agree again");
    watcher->clock_is_off = warning != NULL;
}

static void take_poll(km_watcher *watcher) {
    const km_changes *changes = &watcher->poll.changes;
    if (watcher->poll.report)
        watcher->reported = watcher->poll.applied;
    if (watcher->poll.report && watcher->poll.reporting.code == KM_OK)
        watcher->reported_us = watcher->poll.sent_us;
    watcher->commits = watcher->poll.commits;
    watcher->trusted_until_us = watcher->poll.sent_us + watcher->config.max_staleness_ms * KM_US_PER_MS;
    take_clock(watcher);
    take_others(watcher, changes);

    if (changes->diverged) {
        km_log(KM_LOG_ERROR,
               "the database went back: it no longer has a revision that it had, so acknowledged changes may be lost",
               "was", KM_LOG_NUMBER(watcher->poll.since), "now", KM_LOG_NUMBER(changes->revision));
        watcher->rollbacks++;
        lose_track(watcher, changes->revision);
    } else {
        take_changes(watcher, changes);
    }

    if (watcher->poll.read_cluster)
        take_cluster(watcher);
    if (!watcher->cluster_changed)
        watcher->lease_until_us = watcher->reported_us + KM_REVISION_LEASE_MS * KM_US_PER_MS;
}

static void poll_is_done(km_database_task *task) {
    km_watcher *watcher = KM_CONTAINER(task, km_watcher, task);
    const km_status *status = &task->status;
    if (status->code == KM_OK && watcher->poll_status.code != KM_OK)
        km_log(KM_LOG_INFO, "the database answers");
    else if (status->code != KM_OK && strcmp(status->message, watcher->poll_status.message) != 0)
        km_log(KM_LOG_WARNING, "cannot read the database", "cause", status->message);

    watcher->poll_status = *status;
    if (status->code == KM_OK)
        take_poll(watcher);
    else if (watcher->poll.read_cluster)
        watcher->cluster_changed = true;
    if (watcher->migration.code == KM_PRECONDITION)
        watcher->config.cannot_go_on(watcher->config.context, &watcher->migration);

    km_arena_free(&task->arena);
    watcher->polling = false;
    note_applied(watcher);
    plan_poll(watcher);
    if (watcher->poll_status.code == KM_OK)
        watcher->config.polled(watcher->config.context);
}

km_status km_watcher_start(km_database *database, const km_watcher_config *config, km_watcher **out) {
    km_watcher *watcher = *out = KM_NEW(km_watcher);
    watcher->config = *config;
    watcher->task = (km_database_task){.run = run_poll, .done = poll_is_done};
    watcher->poll_status = km_fail(KM_UNAVAILABLE, "the coordinator is starting");
    watcher->cluster_changed = true;
    watcher->has_root_namespace = true;
    KM_TRY(km_database_priority_thread_start(database, &watcher->thread));
    km_timer_init(&watcher->tick, database->loop, start_poll, watcher);
    start_poll(watcher);
    return KM_SUCCESS;
}

km_status km_watcher_check(const km_watcher *watcher) {
    if (watcher->tick.loop->now_us < watcher->trusted_until_us)
        return KM_SUCCESS;
    const char *cause = watcher->poll_status.code == KM_OK ? "it does not answer" : watcher->poll_status.message;
    if (watcher->trusted_until_us == 0)
        return km_fail(KM_UNAVAILABLE, "this coordinator has not read the database yet: %s", cause);
    return km_fail(KM_UNAVAILABLE,
                   "this coordinator's caches are stale: it has not reached the database within --max-staleness: %s",
                   cause);
}

km_watcher_state km_watcher_describe(const km_watcher *watcher) {
    int64_t polled_us = watcher->trusted_until_us - watcher->config.max_staleness_ms * KM_US_PER_MS;
    int64_t staleness_us = watcher->trusted_until_us ? watcher->tick.loop->now_us - polled_us : 0;
    return (km_watcher_state){.reachable = watcher->poll_status.code == KM_OK && staleness_us < 2 * KM_US_PER_SECOND,
                              .last_poll_failed = watcher->poll_status.code != KM_OK,
                              .revision = watcher->revision,
                              .staleness_us = staleness_us,
                              .rollbacks = watcher->rollbacks,
                              .applied_everywhere = KM_MIN(watcher->applied, watcher->others_applied),
                              .clock_skew_us = clock_skew_us(watcher)};
}

bool km_watcher_lease_ended(const km_watcher *watcher) {
    return watcher->tick.loop->now_us >= watcher->lease_until_us;
}

km_status km_watcher_check_commits(const km_watcher *watcher) {
    return watcher->commits;
}

int64_t km_watcher_database_time(const km_watcher *watcher, int64_t now_us) {
    return (now_us + watcher->clock_offset_us) / KM_US_PER_SECOND;
}

bool km_watcher_has_root_namespace(const km_watcher *watcher) {
    return watcher->has_root_namespace;
}

const char *km_watcher_cluster_id(const km_watcher *watcher) {
    return watcher->cluster_id;
}
