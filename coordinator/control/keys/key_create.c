// CreateKey and RotateKey.
#include "common/base/clock.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_attributes.h"
#include "coordinator/control/keys/key_publication.h"
#include "coordinator/control/keys/key_settings.h"
#include "coordinator/control/keys/key_version.h"

enum { MAX_ROTATION_ATTEMPTS = 32 };

static KM_RESULT find_sole_group(km_handler_context *context, const char *backend, const char **out) {
    const Pb__GetClusterStatusResponse *view = km_context_local_view(context);
    const char *group = NULL;
    for (size_t i = 0; i < view->n_workers; i++) {
        const Pb__WorkerStatus *worker = view->workers[i];
        if (strcmp(worker->backend, backend) != 0)
            continue;
        if (group && strcmp(group, worker->group) != 0)
            return km_fail(KM_INVALID, "the backend '%s' has several groups, such as '%s' and '%s'; name one", backend,
                           group, worker->group);
        group = worker->group;
    }
    if (!group)
        return km_fail(KM_UNAVAILABLE, "no worker with the backend '%s' is connected; see 'kmsctl cluster status'",
                       backend);
    *out = group;
    return KM_SUCCESS;
}

static KM_RESULT check_adopter(const km_handler_context *context, const Pb__Key *key) {
    // Adopting gives the use of a key that someone else made, as an import does.
    if (!km_context_allows(context, KM_METHOD_IMPORT_KEY, key->name))
        return km_fail(KM_DENIED, "permission denied: adopting an object also needs the grant 'key.import'");
    // The objects on an HSM belong to no namespace, so only the cluster's operators may adopt one.
    if (strcmp(context->token->namespace_, KM_DEFAULT_NAMESPACE) != 0)
        return km_fail(KM_DENIED, "permission denied: only a token of the default namespace may adopt an object");
    // Denials go by a key's name, and an object can be adopted once more under another.
    if (context->grants->denial_count > 0)
        return km_fail(KM_DENIED, "permission denied: a token whose policies have denials cannot adopt an object");
    return KM_SUCCESS;
}

static KM_RESULT choose_backend(km_handler_context *context, const Pb__CreateKeyRequest *request, Pb__Key *key) {
    const char *backend = request->backend[0] ? request->backend : KM_SOFTWARE_BACKEND;
    KM_TRY(km_key_check_backend(backend, request->group, key->convergent));
    if (strcmp(backend, KM_SOFTWARE_BACKEND) == 0) {
        if (request->adopt_object[0])
            return km_fail(KM_INVALID, "only a key on a card adopts an object; name the backend");
        return KM_SUCCESS;
    }

    if (request->adopt_object[0])
        KM_TRY(check_adopter(context, key));

    key->backend = request->backend;
    key->group = request->group;
    key->imported = request->adopt_object[0] != '\0';
    return key->group[0] ? KM_SUCCESS : find_sole_group(context, key->backend, &key->group);
}

static KM_RESULT take_settings(km_handler_context *context, const Pb__CreateKeyRequest *request, Pb__Key *key) {
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    KM_TRY(km_key_check_size(type, request->size_bytes));
    key->size_bytes = request->size_bytes;
    key->exportable = request->exportable;
    key->deletion_allowed = request->deletion_allowed;
    key->plaintext_backup_allowed = request->plaintext_backup_allowed;
    for (size_t i = 0; i < request->n_labels; i++)
        KM_TRY(km_key_set_label(key, request->labels[i]->key, request->labels[i]->value, context->arena));
    return km_key_set_rotation_period(context, key, request->rotation_period_seconds);
}

km_status km_handle_create_key(km_handler_context *context, const Pb__CreateKeyRequest *request,
                               Pb__CreateKeyResponse *response) {
    km_stored_key draft;
    KM_TRY(km_key_draft(context, request->key, request->type, request->derived, request->convergent, &draft));
    KM_TRY(take_settings(context, request, draft.key));
    KM_AUTO(km_buffer) detail = {0};
    KM_TRY(km_key_add_first_attributes(context, draft.key, KM_ATTRIBUTES_OF(request), &detail));
    KM_TRY(choose_backend(context, request, draft.key));

    km_new_version version;
    KM_TRY(km_version_generate(context, draft.key, 1, request->adopt_object, &version));
    km_status status =
        km_key_commit_new(context, &draft, &version, 1, km_buffer_span(&detail), &response->key, response);
    if (!request->adopt_object[0])
        km_version_abandon(context, &version, status);
    return status;
}

static KM_RESULT commit_rotation(km_handler_context *context, km_stored_key *stored, const km_new_version *version,
                                 uint64_t announce_seconds, Pb__RotateKeyResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_key_read_again(context, stored));
    stored->key->imported = false;
    // It adds a second, because `now` is rounded down.
    int64_t promote_time = announce_seconds > 0 ? change.now + 1 + (int64_t)announce_seconds : 0;
    KM_TRY(km_key_add_versions(context, stored, version, 1, promote_time));
    response->key = stored->key;
    const char *detail = km_arena_printf(context->arena, "version=%u", version->wrapped->number);
    if (promote_time)
        detail = km_arena_printf(context->arena, "%s promote_time=%lld", detail, (long long)promote_time);
    return km_commit(context, &change, response, (km_audit_note){.subject = stored->key->name, .detail = detail});
}

static KM_RESULT try_rotation(km_handler_context *context, const Pb__RotateKeyRequest *request,
                              Pb__RotateKeyResponse *response) {
    const char *name = request->key;
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, name, context->arena, &stored));
    KM_TRY(km_key_check_not_object(stored.key));
    if (!stored.key->rotation_allowed)
        return km_fail(KM_PRECONDITION, "the key '%s' was imported without allowing rotation; import a version instead",
                       name);
    KM_TRY(km_key_check_room(&stored, 1));

    km_new_version version;
    KM_TRY(km_version_generate(context, stored.key, stored.next_version, "", &version));
    km_status status = commit_rotation(context, &stored, &version, request->announce_seconds, response);
    km_version_abandon(context, &version, status);
    return status;
}

km_status km_handle_rotate_key(km_handler_context *context, const Pb__RotateKeyRequest *request,
                               Pb__RotateKeyResponse *response) {
    if (request->announce_seconds > KM_MAX_ANNOUNCE_SECONDS)
        return km_fail(KM_INVALID, "a rotation can be announced at most 365 days ahead");

    // The wrap covers the version's number, so whoever loses a race for it must generate again.
    for (int attempt = 1;; attempt++) {
        km_status status = try_rotation(context, request, response);
        bool may_retry = attempt < MAX_ROTATION_ATTEMPTS && km_now_us() < context->deadline_us &&
                         context->arena->used_bytes <= KM_MIB(16);
        if (status.code != KM_ABORTED || !may_retry)
            return status;
    }
}
