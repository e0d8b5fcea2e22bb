#include "store/presence.h"

#include "store/sql.h"
#include "store/transaction.h"

enum { MAX_VIEWS = 1000, MAX_DRAINS = 1000, VIEW_LIFETIME_US = 1500000 };

km_status km_store_announce(km_store *store, const char *coordinator_id, const Pb__GetClusterStatusResponse *view) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(view, &record);
    return km_sql(store,
                  "INSERT INTO coordinators (id, seen_us, record) VALUES ($1, " KM_SQL_NOW_US ", $2) "
                  "ON CONFLICT (id) DO UPDATE SET seen_us = excluded.seen_us, record = $2",
                  KM_VALUES(km_text_value(coordinator_id), km_bytes_value(km_buffer_span(&record))), NULL);
}

km_status km_store_withdraw(km_store *store, const char *coordinator_id) {
    return km_sql(store,
                  "WITH gone AS (DELETE FROM applied_revisions WHERE coordinator_id = $1) "
                  "DELETE FROM coordinators WHERE id = $1",
                  KM_VALUES(km_text_value(coordinator_id)), NULL);
}

#define VIEWS_WHERE(condition) \
    "SELECT record FROM coordinators WHERE seen_us > " KM_SQL_NOW_US " - $1 AND " condition " ORDER BY id LIMIT $2"

static KM_RESULT list_views(km_store *store, const char *statement, km_arena *arena,
                            Pb__GetClusterStatusResponse ***views, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, KM_VALUES(km_number_value(VIEW_LIFETIME_US), km_number_value(MAX_VIEWS)), &rows));
    *views = KM_ARENA_NEW(arena, Pb__GetClusterStatusResponse *, rows.count);
    for (size_t row = 0; row < rows.count; row++)
        KM_TRY(km_rows_message(&rows, row, 0, &pb__get_cluster_status_response__descriptor, arena, &(*views)[row]));
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_list_views(km_store *store, km_arena *arena, Pb__GetClusterStatusResponse ***views, size_t *count) {
    return list_views(store, VIEWS_WHERE("true"), arena, views, count);
}

km_status km_store_list_outdated_views(km_store *store, km_arena *arena, Pb__GetClusterStatusResponse ***views,
                                       size_t *count) {
    return list_views(store, VIEWS_WHERE("id NOT IN (SELECT coordinator_id FROM applied_revisions)"), arena, views,
                      count);
}

km_status km_store_check_coordinators_upgraded(km_store *store, const char *feature) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse **views = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_outdated_views(store, &arena, &views, &count));
    for (size_t i = 0; i < count; i++) {
        // A later release can be among them until its first report, but it always states its readiness.
        const Pb__CoordinatorStatus *coordinator = views[i]->n_coordinators ? views[i]->coordinators[0] : NULL;
        if (coordinator && !coordinator->state[0])
            return km_fail(KM_PRECONDITION,
                           "the coordinator on %.64s (pid %u) is of release 1.0.0, which cannot take %s; upgrade or "
                           "stop it first",
                           coordinator->node, coordinator->pid, feature);
    }
    return KM_SUCCESS;
}

km_status km_store_require_upgrade(km_store *store, const char *feature) {
    KM_TRY(km_store_check_coordinators_upgraded(store, feature));
    return km_store_require_schema(store);
}

km_status km_store_list_drains(km_store *store, km_arena *arena, Pb__DrainRequest ***drains, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT worker_id, node FROM drains ORDER BY create_time DESC LIMIT $1",
                  KM_VALUES(km_number_value(MAX_DRAINS)), &rows));
    *drains = KM_ARENA_NEW(arena, Pb__DrainRequest *, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        Pb__DrainRequest *drain = km_pb_new(arena, &pb__drain_request__descriptor);
        drain->worker_id = km_rows_text(&rows, row, 0, arena);
        drain->node = km_rows_text(&rows, row, 1, arena);
        (*drains)[row] = drain;
    }
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_set_drain(km_store *store, const Pb__DrainRequest *drain) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(
        km_sql(store,
               drain->undo
                   ? "DELETE FROM drains WHERE worker_id = $1 AND node = $2"
                   : "INSERT INTO drains (worker_id, node, create_time) VALUES ($1, $2, " KM_SQL_NOW ") "
                     "ON CONFLICT (worker_id, node) DO UPDATE SET create_time = excluded.create_time, absent_since = 0",
               KM_VALUES(km_text_value(drain->worker_id), km_text_value(drain->node)), &rows));
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "that %s is not drained", drain->node[0] ? "node" : "worker");
    return km_store_note_change(store, KM_CHANGED_CLUSTER, "", "");
}

// The time counts from when the worker was first found absent, not from when it was last seen. So an outage of the
// coordinators ends no drain.
km_status km_store_note_drained_worker(km_store *store, const char *worker_id, bool present) {
    return km_sql(store,
                  present ? "UPDATE drains SET absent_since = 0 WHERE worker_id = $1 AND absent_since > 0"
                          : "UPDATE drains SET absent_since = " KM_SQL_NOW " WHERE worker_id = $1 AND absent_since = 0",
                  KM_VALUES(km_text_value(worker_id)), NULL);
}
