// DescribeObject, UpdateObject, SetObjectState and DestroyObject.
#include "common/objects/object_life.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/key_delete.h"
#include "coordinator/control/objects/handlers.h"
#include "coordinator/control/objects/object_change.h"

km_status km_handle_describe_object(km_handler_context *context, const Pb__DescribeObjectRequest *request,
                                    Pb__DescribeObjectResponse *response) {
    km_stored_key stored;
    KM_TRY(km_object_read_any(context, request->key, &stored));
    response->key = stored.key;
    return KM_SUCCESS;
}

km_status km_handle_update_object(km_handler_context *context, const Pb__UpdateObjectRequest *request,
                                  Pb__UpdateObjectResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    const char *detail = NULL;
    KM_TRY(km_object_update(context, request, response, &detail));
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}

static const char *state_detail(const Pb__Key *key, Pb__ObjectState state, km_arena *arena) {
    const char *detail = km_arena_printf(arena, "state=%s", km_object_state_text(state));
    if (state == PB__OBJECT_STATE__OBJECT_STATE_ACTIVE)
        return detail;
    const Pb__Attribute *reason = km_attributes_find(KM_ATTRIBUTES_OF(key), KM_TAG_REVOCATION_REASON);
    uint32_t code = (uint32_t)km_attribute_value_number(km_attribute_field(reason, KM_TAG_REVOCATION_REASON_CODE));
    const char *name = km_kmip_value_name(KM_TAG_REVOCATION_REASON_CODE, code);
    return name ? km_arena_printf(arena, "%s reason=%s", detail, name)
                : km_arena_printf(arena, "%s reason=0x%08X", detail, code);
}

km_status km_handle_set_object_state(km_handler_context *context, const Pb__SetObjectStateRequest *request,
                                     Pb__SetObjectStateResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    bool also_if_destroyed = request->state == PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED;
    KM_TRY(also_if_destroyed ? km_object_read_any(context, request->key, &stored)
                             : km_object_read(context, request->key, &stored));
    KM_TRY(km_object_set_state(stored.key, request->state, KM_ATTRIBUTES_OF(request), change.now, context->arena,
                               &context->object_fault));
    KM_TRY(km_store_put_key(context->store, &stored));

    response->key = stored.key;
    const char *detail = state_detail(stored.key, request->state, context->arena);
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}

km_status km_handle_destroy_object(km_handler_context *context, const Pb__DestroyObjectRequest *request,
                                   Pb__DestroyObjectResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_object_read(context, request->key, &stored));
    response->key = stored.key;
    return km_key_commit_deletion(context, &change, &stored, false, response);
}
