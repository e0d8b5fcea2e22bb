// DeleteKey and UndeleteKey. Housekeeping destroys the material when the wait is over.
#include "coordinator/control/keys/key_delete.h"

#include "common/objects/object_life.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_version.h"

static KM_RESULT check_protection(const km_handler_context *context, const Pb__Key *key, bool override_protection) {
    if (key->deletion_allowed)
        return KM_SUCCESS;
    if (!override_protection)
        return km_fail(
            KM_PRECONDITION,
            "deletion is not allowed for the key '%s'; allow it first with 'kmsctl key update --deletion-allowed'",
            key->name);
    // That grant could turn the protection off, so overriding it gives nobody a new right.
    if (!km_context_allows(context, KM_METHOD_UPDATE_KEY, key->name))
        return km_fail(KM_DENIED, "permission denied: deleting a protected key also needs the grant 'key.update'");
    return KM_SUCCESS;
}

km_status km_key_commit_deletion(km_handler_context *context, km_transaction *change, km_stored_key *stored,
                                 bool override_protection, const void *response) {
    Pb__Key *key = stored->key;
    KM_TRY(check_protection(context, key, override_protection));
    KM_TRY(km_object_destroy(key, change->now, context->arena, &context->object_fault));

    stored->was_disabled = key->state == PB__KEY_STATE__KEY_STATE_DISABLED;
    key->state = PB__KEY_STATE__KEY_STATE_DELETED;
    key->destroy_time = km_key_destroy_time(context);
    KM_TRY(km_store_put_key(context->store, stored));

    const char *detail =
        km_arena_printf(context->arena, "id=%s destroy_time=%lld%s", key->id, (long long)key->destroy_time,
                        key->deletion_allowed ? "" : " override_protection=yes");
    return km_commit(context, change, response, (km_audit_note){.subject = key->name, .detail = detail});
}

km_status km_handle_delete_key(km_handler_context *context, const Pb__DeleteKeyRequest *request,
                               Pb__DeleteKeyResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, &stored));
    KM_TRY(km_context_check_key_id(context, stored.key));
    response->key = stored.key;
    return km_key_commit_deletion(context, &change, &stored, request->override_protection, response);
}

km_status km_handle_undelete_key(km_handler_context *context, const Pb__UndeleteKeyRequest *request,
                                 Pb__UndeleteKeyResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_store_read_deleted_key(context->store, context->namespace, request->key, request->id, context->arena,
                                     &stored));
    Pb__Key *key = stored.key;
    if (key->state == PB__KEY_STATE__KEY_STATE_DESTROYED)
        return km_fail(KM_PRECONDITION,
                       "the key '%s' was destroyed when its waiting period ended; only a backup has it", key->name);

    // A disabled key comes back disabled. Otherwise deleting and undeleting would enable it without the grant for that.
    key->state = stored.was_disabled ? PB__KEY_STATE__KEY_STATE_DISABLED : PB__KEY_STATE__KEY_STATE_ENABLED;
    key->destroy_time = 0;
    stored.was_disabled = false;
    km_object_undestroy(key, change.now, context->arena);
    km_status put = km_store_put_object(context->store, &stored, &context->object_fault);
    if (context->object_fault == KM_OBJECT_FAULT_NAME_TAKEN)
        return km_fail(KM_EXISTS,
                       "another object now has the Name of '%.64s'; find it with 'kmsctl key search', rename it with "
                       "'kmsctl key update --set-attribute Name=NEW', and undelete again",
                       key->name);
    KM_TRY(put);

    response->key = key;
    const char *detail = km_arena_printf(context->arena, "id=%s", key->id);
    return km_commit(context, &change, response, (km_audit_note){.subject = key->name, .detail = detail});
}
