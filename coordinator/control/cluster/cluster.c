// GetClusterStatus and Drain.
#include "coordinator/control/cluster/handlers.h"
#include "coordinator/control/cluster/status_merge.h"
#include "coordinator/control/context/commit.h"
#include "store/durability.h"
#include "store/maintenance.h"
#include "store/presence.h"

enum { MAX_KEYS_NAMED = 20 };

static KM_RESULT merge_other_views(km_handler_context *context, Pb__GetClusterStatusResponse *status) {
    Pb__GetClusterStatusResponse **views = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_views(context->store, context->arena, &views, &count));
    km_status_merge(status, views, count, context->arena);
    return KM_SUCCESS;
}

static KM_RESULT add_durability_warnings(km_handler_context *context, Pb__GetClusterStatusResponse *status) {
    km_arena *arena = context->arena;
    km_durability durability;
    KM_TRY(km_store_read_durability(context->store, &durability));
    if (!durability.fsync)
        km_status_warn(status, "PostgreSQL runs with fsync off: a power cut can lose keys that were acknowledged",
                       arena);
    if (durability.standbys_needed == 0)
        km_status_warn(status,
                       "PostgreSQL has no synchronous standby: losing its host can lose keys that were acknowledged",
                       arena);
    if (durability.standbys_connected < durability.standbys_needed)
        km_status_warn(status,
                       km_arena_printf(arena,
                                       "PostgreSQL lacks a synchronous standby (%lld connected, %lld needed): changes "
                                       "fail until one that synchronous_standby_names names connects",
                                       (long long)durability.standbys_connected, (long long)durability.standbys_needed),
                       arena);
    return KM_SUCCESS;
}

static KM_RESULT add_nonce_warnings(km_handler_context *context, Pb__GetClusterStatusResponse *status) {
    km_arena *arena = context->arena;
    const char **names = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_keys_low_on_nonces(context->store, MAX_KEYS_NAMED, arena, &names, &count));
    for (size_t i = 0; i < count; i++)
        km_status_warn(
            status,
            km_arena_printf(arena,
                            "the key %s has passed half of its nonce limit and cannot rotate by itself; give "
                            "it a new version before it stops encrypting, or if it is an object, replace and revoke it",
                            names[i]),
            arena);
    return KM_SUCCESS;
}

static KM_RESULT add_from_database(km_handler_context *context, Pb__GetClusterStatusResponse *status) {
    if (!status->coordinators[0]->database_reachable)
        return km_fail(KM_UNAVAILABLE, "the database is out of reach");
    KM_TRY(merge_other_views(context, status));
    KM_TRY(add_durability_warnings(context, status));
    return add_nonce_warnings(context, status);
}

km_status km_handle_get_cluster_status(km_handler_context *context, const Pb__GetClusterStatusRequest *request,
                                       Pb__GetClusterStatusResponse *response) {
    (void)request;
    *response = *km_context_local_view(context);

    // Status matters most when the database is down, so it neither fails nor waits then.
    km_status read = add_from_database(context, response);
    if (read.code != KM_OK) {
        const char *warning = km_arena_printf(context->arena, "other coordinators may be missing: %s", read.message);
        km_status_warn(response, warning, context->arena);
    }
    return KM_SUCCESS;
}

// A typo in a name must not pass for a drain: someone is about to switch that machine off.
static KM_RESULT check_drained_exists(km_handler_context *context, const Pb__DrainRequest *request) {
    Pb__GetClusterStatusResponse *status = km_context_local_view(context);
    KM_TRY(merge_other_views(context, status));
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *worker = status->workers[i];
        if (request->node[0] && strcmp(worker->node, request->node) == 0)
            return KM_SUCCESS;
        if (request->worker_id[0] && strcmp(worker->id, request->worker_id) == 0)
            return KM_SUCCESS;
    }
    return km_fail(KM_NOT_FOUND, "no worker has that %s; run 'kmsctl cluster status' to see them",
                   request->node[0] ? "node" : "id");
}

km_status km_handle_drain(km_handler_context *context, const Pb__DrainRequest *request, Pb__DrainResponse *response) {
    bool names_worker = request->worker_id[0] != '\0', names_node = request->node[0] != '\0';
    if (names_worker == names_node)
        return km_fail(KM_INVALID, "name either a worker or a node");
    if (!request->undo)
        KM_TRY(check_drained_exists(context, request));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_set_drain(context->store, request));
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = names_node ? request->node : request->worker_id,
                                     .detail = request->undo ? "undo" : "",
                                     .namespace = KM_DEFAULT_NAMESPACE});
}
