#include "coordinator/control/objects/object_change.h"

#include "common/base/name.h"
#include "common/formats/message.h"
#include "common/objects/object_use.h"
#include "coordinator/control/keys/key_attributes.h"

km_status km_object_read_any(km_handler_context *context, const char *name, km_stored_key *out) {
    km_status status = km_store_read_key_settings(context->store, context->namespace, name, context->arena, out);
    if (status.code == KM_NOT_FOUND)
        status = km_store_read_deleted_key(context->store, context->namespace, name, "", context->arena, out);
    if (status.code == KM_NOT_FOUND || (status.code == KM_OK && !km_key_is_object(out->key)))
        return km_key_missing(km_span_of(name));
    return status;
}

km_status km_object_read(km_handler_context *context, const char *name, km_stored_key *out) {
    KM_TRY(km_object_read_any(context, name, out));
    if (out->key->state > PB__KEY_STATE__KEY_STATE_DISABLED)
        return km_object_destroyed(name, &context->object_fault);
    return KM_SUCCESS;
}

km_status km_object_update(km_handler_context *context, const Pb__UpdateObjectRequest *request,
                           Pb__UpdateObjectResponse *response, const char **detail) {
    km_stored_key stored;
    KM_TRY(km_object_read(context, request->key, &stored));
    KM_AUTO(km_buffer) notes = {0};
    KM_TRY(
        km_key_edit_attributes(context, stored.key, request->edits, request->n_edits, &notes, &response->attributes));
    KM_TRY(km_store_put_object(context->store, &stored, &context->object_fault));

    response->key = stored.key;
    response->n_attributes = request->n_edits;
    *detail = km_arena_text(context->arena, km_span_trim(km_buffer_span(&notes)));
    return KM_SUCCESS;
}

void km_objects_show_present_state(const km_handler_context *context, void *response) {
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)response)->descriptor;
    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields; field++) {
        if (field->descriptor != &pb__key__descriptor)
            continue;
        void *member = km_field_value(response, field);
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        Pb__Key **keys = repeated ? *(Pb__Key ***)member : member;
        size_t count = repeated ? *km_field_count(response, field) : 1;
        for (size_t i = 0; i < count; i++)
            if (keys[i])
                keys[i]->object_state = km_object_state_at(keys[i], context->start_time);
    }
}
