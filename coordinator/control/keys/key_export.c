// GetPublicKey and ExportKey.
#include "coordinator/control/keys/key_export.h"

#include "common/crypto/key_family.h"
#include "common/objects/key_format.h"
#include "common/objects/object_use.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/worker_task.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/jwk.h"
#include "coordinator/control/keys/key_settings.h"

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

    // The key in a certificate, or one that is only stored, may be of a kind that has no JSON Web Key.
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    if (!type->family->write_jwk)
        return KM_SUCCESS;
    KM_AUTO(km_buffer) jwks = {0};
    KM_TRY(request->key_version ? km_jwks_append(key, &key->versions[place], 1, &jwks)
                                : km_jwks_append_newest(key, MAX_JWKS_KEYS, &jwks));
    response->jwks = km_arena_text(context->arena, km_buffer_span(&jwks));
    return KM_SUCCESS;
}

km_status km_key_export_material(km_handler_context *context, const km_stored_key *stored,
                                 const Pb__ExportKeyRequest *request, Pb__ExportKeyResponse *out) {
    const Pb__Key *key = stored->key;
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
                           .version = stored->versions[place],
                           .request = request,
                           .response_type = &pb__export_key_response__descriptor};
    Pb__ExportKeyResponse *exported = NULL;
    KM_TRY(km_worker_task_run(context, &task, &exported));
    out->material = exported->material;
    out->key_version = key->versions[place]->number;
    out->type = key->type;
    return KM_SUCCESS;
}

static void clear_fresh(Pb__Key *key, km_arena *arena) {
    km_attributes list = KM_ATTRIBUTES_OF(key);
    km_attributes_set_number(arena, &list, KM_TAG_FRESH, KM_TTLV_BOOLEAN, false);
    KM_ATTRIBUTES_PUT(key, list);
}

// Only an object's first export writes its row, so later ones leave every cache as it is. That write is not waited
// for, because no operation on data depends on it.
km_status km_key_commit_export(km_handler_context *context, Pb__Key *key, const char *detail) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    if (km_attributes_number(KM_ATTRIBUTES_OF(key), KM_TAG_FRESH)) {
        km_stored_key latest; // Another call may have changed it while the worker ran.
        KM_TRY(km_store_read_key_settings_by_id(context->store, key->id, context->arena, &latest));
        clear_fresh(latest.key, context->arena);
        clear_fresh(key, context->arena);
        KM_TRY(km_store_put_key(context->store, &latest));
    }
    return km_commit(context, &change, NULL, (km_audit_note){.subject = key->name, .detail = detail});
}

// ExportKey gives every pair in one format, whichever its owner chose for the object.
static KM_RESULT convert_half(km_arena *arena, const Pb__Key *key, Pb__ExportKeyResponse *exported) {
    bool is_private = !km_object_is_public(key);
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(km_key_format_convert(km_pb_span(exported->material), is_private, km_key_format_generic(is_private), &der));
    exported->material = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&der)));
    return KM_SUCCESS;
}

km_status km_handle_export_key(km_handler_context *context, const Pb__ExportKeyRequest *request,
                               Pb__ExportKeyResponse *response) {
    km_stored_key stored;
    KM_TRY(km_store_read_key(context->store, context->namespace, request->key, context->arena, &stored));
    KM_TRY(km_context_check_key_id(context, stored.key));
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(stored.key->type), &type));
    bool is_half_of_pair = km_key_is_object(stored.key) && type->is_asymmetric;
    // A public half is exportable even where its private half is not, and that must not extend to a secret.
    if (is_half_of_pair && request->hmac_key)
        return km_fail(KM_INVALID, "the object '%s' has no HMAC key to export", request->key);

    KM_TRY(km_key_export_material(context, &stored, request, response));
    if (is_half_of_pair)
        KM_TRY(convert_half(context->arena, stored.key, response));
    return km_key_commit_export(context, stored.key,
                                km_arena_printf(context->arena, "version=%u%s", response->key_version,
                                                request->hmac_key ? " hmac_key=yes" : ""));
}
