// GetPublicKey and ExportKey.
#include "common/objects/object_use.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/worker_task.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/jwk.h"
#include "coordinator/control/keys/key_settings.h"
#include "store/keys.h"

// This many fit in a reply, whatever the key's size.
enum { MAX_JWKS_KEYS = 1000 };

km_status km_handle_get_public_key(km_handler_context *context, const Pb__GetPublicKeyRequest *request,
                                   Pb__GetPublicKeyResponse *response) {
    km_stored_key stored;
    KM_TRY(km_store_read_key(context->store, context->namespace, request->key, context->arena, &stored));
    const Pb__Key *key = stored.key;
    size_t place = 0;
    KM_TRY(km_key_find_usable_version(key, request->key_version, &place));
    if (key->derived && key->versions[place]->public_key_pem[0])
        return km_fail(KM_INVALID,
                       "the key '%s' is derived, so it has a public key for each context; signing returns it",
                       key->name);
    if (!key->versions[place]->public_key_pem[0])
        return km_fail(KM_INVALID, "the key '%s' is of type %s, which has no public key", key->name, key->type);

    response->pem = key->versions[place]->public_key_pem;
    response->key_version = key->versions[place]->number;
    KM_AUTO(km_buffer) jwks = {0};
    KM_TRY(request->key_version ? km_jwks_append(key, &key->versions[place], 1, &jwks)
                                : km_jwks_append_newest(key, MAX_JWKS_KEYS, &jwks));
    response->jwks = km_arena_text(context->arena, km_buffer_span(&jwks));
    return KM_SUCCESS;
}

km_status km_handle_export_key(km_handler_context *context, const Pb__ExportKeyRequest *request,
                               Pb__ExportKeyResponse *response) {
    km_stored_key stored;
    KM_TRY(km_store_read_key(context->store, context->namespace, request->key, context->arena, &stored));
    const Pb__Key *key = stored.key;
    KM_TRY(km_object_check_export(key, &context->object_fault));
    if (!key->exportable)
        return km_fail(KM_PRECONDITION, "the key '%s' is not exportable, and that is fixed when a key is made",
                       key->name);
    size_t place = 0;
    KM_TRY(km_key_find_usable_version(key, request->key_version, &place));

    km_worker_task task = {.operation = PB__TASK__TASK_EXPORT,
                           .backend = key->backend,
                           .group = key->group,
                           .key_type = key->type,
                           .version = stored.versions[place],
                           .request = request,
                           .response_type = &pb__export_key_response__descriptor};
    Pb__ExportKeyResponse *exported = NULL;
    KM_TRY(km_worker_task_run(context, &task, &exported));

    // The material leaves only once the audit log has the export.
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    uint32_t number = key->versions[place]->number;
    const char *detail =
        km_arena_printf(context->arena, "version=%u%s", number, request->hmac_key ? " hmac_key=yes" : "");
    KM_TRY(km_commit(context, &change, NULL, (km_audit_note){.subject = key->name, .detail = detail}));

    response->material = exported->material;
    response->key_version = number;
    response->type = key->type;
    return KM_SUCCESS;
}
