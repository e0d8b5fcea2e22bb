#include "coordinator/control/housekeeping.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "coordinator/control/cards/copies.h"
#include "coordinator/control/cluster/status_merge.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/worker_task.h"
#include "coordinator/control/keys/key_publication.h"
#include "coordinator/control/keys/key_version.h"
#include "coordinator/control/login/refresher.h"
#include "store/maintenance.h"
#include "store/presence.h"
#include "store/trims.h"

enum { ROUND_MS = 900, STEP_TIMEOUT_SECONDS = 30, PRUNE_INTERVAL_SECONDS = 60 };

static KM_RESULT commit_step(km_handler_context *context, km_transaction *change, const km_stored_key *stored,
                             const char *operation, const char *detail) {
    km_audit_note note = {
        .subject = stored->key->name, .detail = detail, .operation = operation, .namespace = stored->namespace};
    KM_TRY(km_commit(context, change, NULL, note));
    km_log(KM_LOG_INFO, "housekeeping changed a key", "namespace", stored->namespace, "key", stored->key->name,
           "operation", operation, "detail", detail);
    return KM_SUCCESS;
}

// *reason is NULL if no rotation is due.
static KM_RESULT find_rotation_reason(km_store *store, const km_stored_key *stored, int64_t now, const char **reason) {
    const Pb__Key *key = stored->key;
    *reason = NULL;
    if (key->state != PB__KEY_STATE__KEY_STATE_ENABLED || !key->rotation_allowed || stored->promote_time)
        return KM_SUCCESS;
    uint64_t encryptions = 0;
    KM_TRY(km_store_read_latest_encryptions(store, key, &encryptions));
    int64_t rotation_time = km_stored_key_rotation_time(stored);
    if (rotation_time && rotation_time <= now)
        *reason = "period";
    else if (encryptions >= KM_NONCE_ROTATION)
        *reason = "nonces";
    return KM_SUCCESS;
}

static KM_RESULT commit_rotation(km_handler_context *context, km_stored_key *stored, const km_new_version *version) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_key_read_again(context, stored));
    const char *reason = NULL;
    KM_TRY(find_rotation_reason(context->store, stored, change.now, &reason));
    if (!reason)
        return km_fail(KM_ABORTED, "the key no longer needs to rotate");

    // It encrypts only after a wait, in which every cache, standby and verifier of signatures can learn of it.
    int64_t promote_time = change.now + km_key_promotion_wait_seconds(context, stored->key);
    stored->key->imported = false;
    KM_TRY(km_key_add_versions(context, stored, version, 1, promote_time));
    return commit_step(context, &change, stored, "key.rotate",
                       km_arena_printf(context->arena, "version=%u reason=%s", version->wrapped->number, reason));
}

static KM_RESULT rotate(km_handler_context *context, km_stored_key *stored) {
    KM_TRY(km_key_check_room(stored, 1));
    km_new_version version;
    KM_TRY(km_version_generate(context, stored->key, stored->next_version, "", &version));
    km_status status = commit_rotation(context, stored, &version);
    km_version_abandon(context, &version, status);
    return status.code == KM_ABORTED ? KM_SUCCESS : status;
}

// The index of a trim whose wait is over, or key->n_trims.
static size_t find_due_trim(const Pb__Key *key, int64_t now) {
    size_t index = 0;
    while (index < key->n_trims && key->trims[index]->destroy_time > now)
        index++;
    return index;
}

static KM_RESULT destroy_trim(km_handler_context *context, km_transaction *change, km_stored_key *stored,
                              size_t index) {
    const Pb__KeyTrim *trim = stored->key->trims[index];
    KM_TRY(km_store_destroy_trim(context->store, stored->key, index));
    KM_TRY(km_store_put_key(context->store, stored));
    return commit_step(context, change, stored, "key.destroy-versions",
                       km_arena_printf(context->arena, "id=%s first_version=%u last_version=%u", stored->key->id,
                                       trim->first_version, trim->last_version));
}

static KM_RESULT destroy_key(km_handler_context *context, km_transaction *change, km_stored_key *stored) {
    Pb__Key *key = stored->key;
    key->state = PB__KEY_STATE__KEY_STATE_DESTROYED;
    // Nothing can bring back a trimmed version of a destroyed key, so it has no more to wait for.
    while (key->n_trims > 0)
        KM_TRY(km_store_destroy_trim(context->store, key, 0));
    KM_TRY(km_store_destroy_versions(context->store, stored));
    KM_TRY(km_store_put_key(context->store, stored));
    return commit_step(context, change, stored, "key.destroy", km_arena_printf(context->arena, "id=%s", key->id));
}

static KM_RESULT promote_or_destroy(km_handler_context *context, const char *id) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings_by_id(context->store, id, context->arena, &stored));
    Pb__Key *key = stored.key;

    if (key->state == PB__KEY_STATE__KEY_STATE_DELETED && key->destroy_time <= change.now)
        return destroy_key(context, &change, &stored);

    size_t due_trim = find_due_trim(key, change.now);
    if (due_trim < key->n_trims)
        return destroy_trim(context, &change, &stored, due_trim);

    bool is_deleted = key->state > PB__KEY_STATE__KEY_STATE_DISABLED;
    if (!is_deleted && stored.promote_time && stored.promote_time <= change.now) {
        km_key_promote_latest(&stored);
        KM_TRY(km_store_put_key(context->store, &stored));
        return commit_step(context, &change, &stored, "key.promote",
                           km_arena_printf(context->arena, "version=%u", key->primary_version));
    }
    return KM_SUCCESS;
}

static KM_RESULT maintain_key(km_handler_context *context, const km_due_work *due) {
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings_by_id(context->store, due->key_id, context->arena, &stored));
    const char *reason = NULL;
    KM_TRY(find_rotation_reason(context->store, &stored, due->now, &reason));

    // A trim goes first, so that a rotation that keeps failing does not keep its versions alive.
    bool rotates = reason && find_due_trim(stored.key, due->now) == stored.key->n_trims;
    km_status status = rotates ? rotate(context, &stored) : promote_or_destroy(context, due->key_id);
    if (status.code != KM_OK)
        return km_fail(status.code, "key %s/%s: %s", stored.namespace, stored.key->name, status.message);
    return KM_SUCCESS;
}

// Each HSM of the group may have a copy, so all are asked even if one fails.
static KM_RESULT destroy_on_workers(km_handler_context *context, const Pb__WrappedVersion *version) {
    const Pb__GetClusterStatusResponse *view = km_context_local_view(context);
    km_status first_failure = KM_SUCCESS;
    bool has_worker = false;
    for (size_t i = 0; i < view->n_workers; i++) {
        const Pb__WorkerStatus *worker = view->workers[i];
        if (strcmp(worker->backend, version->backend) != 0 || strcmp(worker->group, version->group) != 0)
            continue;
        has_worker = true;
        km_worker_task task = {.operation = PB__TASK__TASK_DESTROY,
                               .backend = version->backend,
                               .group = version->group,
                               .worker_id = worker->id,
                               .version = version};
        km_status status = km_worker_task_run(context, &task, NULL);
        if (first_failure.code == KM_OK && status.code != KM_NOT_FOUND)
            first_failure = status;
    }
    if (!has_worker)
        return km_fail(KM_UNAVAILABLE, "no worker of the group '%s' can remove a destroyed key", version->group);
    return first_failure;
}

static KM_RESULT remove_from_cards(km_handler_context *context) {
    Pb__WrappedVersion *version = NULL;
    KM_TRY(km_store_claim_card_removal(context->store, context->arena, &version));
    if (!version)
        return KM_SUCCESS;

    // The HSMs that are present lose their copies at once, but the removal stays queued while any is away.
    km_status all_present = km_cards_check_all_present(context, version);
    KM_TRY(destroy_on_workers(context, version));
    KM_TRY(all_present);
    return km_store_finish_card_removal(context->store, version);
}

// A piece of work that fails stays claimed for a while, so the next round goes on to others.
static KM_RESULT do_due_work(km_handler_context context, bool *found) {
    KM_AUTO(km_arena) arena = {0};
    context.arena = &arena;
    // Each step has a deadline of its own, so that an HSM that hangs does not hold up every other key for long.
    context.deadline_us = km_now_us() + STEP_TIMEOUT_SECONDS * KM_US_PER_SECOND;

    km_due_work due;
    KM_TRY(km_store_claim_due_work(context.store, &arena, &due));
    *found = due.key_id || due.card_removals;

    km_status status = due.key_id ? maintain_key(&context, &due) : KM_SUCCESS;
    if (status.code == KM_OK && due.card_removals)
        status = remove_from_cards(&context);
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "housekeeping will try again", "error", status.message);
    return KM_SUCCESS;
}

static bool lists_worker(const Pb__GetClusterStatusResponse *status, const char *id) {
    for (size_t i = 0; i < status->n_workers; i++)
        if (strcmp(status->workers[i]->id, id) == 0)
            return true;
    return false;
}

// A worker's id is never used again once its process has ended, so the drain of a worker that is gone can be pruned.
// A node's name does come back, so its drain stays until it is undone.
static KM_RESULT look_for_drained_workers(km_handler_context *context) {
    Pb__DrainRequest **drains = NULL;
    Pb__GetClusterStatusResponse **views = NULL;
    size_t drain_count = 0, view_count = 0;
    KM_TRY(km_store_list_drains(context->store, context->arena, &drains, &drain_count));
    if (drain_count == 0)
        return KM_SUCCESS;

    KM_TRY(km_store_list_views(context->store, context->arena, &views, &view_count));
    Pb__GetClusterStatusResponse *status = km_context_local_view(context);
    km_status_merge(status, views, view_count, context->arena);
    for (size_t i = 0; i < drain_count; i++) {
        const char *id = drains[i]->worker_id;
        if (id[0])
            KM_TRY(km_store_note_drained_worker(context->store, id, lists_worker(status, id)));
    }
    return KM_SUCCESS;
}

km_status km_housekeeping_run(km_housekeeping *housekeeping, km_handler_context *context) {
    int64_t start_us = km_now_us();
    KM_TRY(km_refresher_begin_due(context));
    bool found = true;
    while (found && km_now_us() < start_us + ROUND_MS * KM_US_PER_MS)
        KM_TRY(do_due_work(*context, &found));
    KM_TRY(km_cards_catch_up(context));

    if (start_us < housekeeping->next_prune_us)
        return KM_SUCCESS;
    KM_TRY(look_for_drained_workers(context));
    bool more = false;
    KM_TRY(km_store_prune(context->store, &more));
    housekeeping->next_prune_us = more ? 0 : start_us + PRUNE_INTERVAL_SECONDS * KM_US_PER_SECOND;
    return KM_SUCCESS;
}
