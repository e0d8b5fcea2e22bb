// ExportObject.
#include "common/objects/key_format.h"
#include "common/objects/material_plan.h"
#include "coordinator/control/keys/key_export.h"
#include "coordinator/control/objects/handlers.h"
#include "coordinator/control/objects/object_change.h"

static KM_RESULT read_with_version(km_handler_context *context, const char *name, km_stored_key *out) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_object_read(context, name, out));
    if (out->key->state != PB__KEY_STATE__KEY_STATE_ENABLED) {
        context->object_fault = KM_OBJECT_FAULT_STATE;
        return km_fail(KM_PRECONDITION, "the object '%s' is disabled; run 'kmsctl key enable' to use it", name);
    }
    return km_store_load_versions(context->store, context->arena, out);
}

static KM_RESULT convert(km_handler_context *context, uint32_t from, Pb__ExportObjectResponse *response) {
    uint32_t type = (uint32_t)km_attributes_number(KM_ATTRIBUTES_OF(response->key), KM_TAG_OBJECT_TYPE);
    uint32_t to = response->format;
    if (km_key_format_successor(to) == km_key_format_successor(from) || km_material_is_bare(type, to))
        return KM_SUCCESS;

    bool is_private = type == KM_KMIP_OBJECT_TYPE_PRIVATE_KEY;
    KM_AUTO(km_buffer) der = {0};
    if ((!is_private && type != KM_KMIP_OBJECT_TYPE_PUBLIC_KEY) ||
        km_key_format_convert(km_pb_span(response->material), is_private, to, &der).code != KM_OK)
        return km_material_refuse_format(type, to, &context->object_fault);
    response->material = km_pb_bytes(km_arena_copy(context->arena, km_buffer_span(&der)));
    return KM_SUCCESS;
}

km_status km_handle_export_object(km_handler_context *context, const Pb__ExportObjectRequest *request,
                                  Pb__ExportObjectResponse *response) {
    km_stored_key stored;
    KM_TRY(read_with_version(context, request->key, &stored));
    Pb__ExportKeyRequest whole = PB__EXPORT_KEY_REQUEST__INIT;
    Pb__ExportKeyResponse exported = PB__EXPORT_KEY_RESPONSE__INIT;
    KM_TRY(km_key_export_material(context, &stored, &whole, &exported));

    uint32_t own_format = (uint32_t)km_attributes_number(KM_ATTRIBUTES_OF(stored.key), KM_TAG_KEY_FORMAT_TYPE);
    response->key = stored.key;
    response->material = exported.material;
    response->format = request->format ?: own_format;
    KM_TRY(convert(context, own_format, response));
    return km_key_commit_export(context, stored.key,
                                km_arena_printf(context->arena, "version=%u format=%s", exported.key_version,
                                                km_key_format_name(response->format)));
}
