#include "coordinator/control/keys/key_attributes.h"

#include "common/formats/json.h"
#include "common/objects/attribute_edits.h"
#include "store/attribute_index.h"
#include "store/presence.h"

// Names are in quotes, since they are the caller's text. Other texts are left out: clients keep anything in them.
static void note_edit(const Pb__AttributeEdit *edit, const Pb__Attribute *instance, km_arena *arena,
                      km_buffer *detail) {
    static const char *const verbs[] = {
        [PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD] = "add",
        [PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_MODIFY] = "set",
        [PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_SET] = "set",
        [PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE] = "remove",
        [PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL] = "remove",
    };
    km_buffer_printf(detail, " %s_attribute=", verbs[edit->action]);
    km_json_quote(detail, km_span_of(km_attribute_label(instance, arena)));

    const km_attribute_rule *rule = km_attribute_rule_of(instance);
    if (rule && rule->tag == KM_TAG_NAME) {
        km_buffer_append_text(detail, " value=");
        km_json_quote(detail, km_attribute_value_bytes(km_attribute_field(instance, KM_TAG_NAME_VALUE)));
    } else if (rule && instance->value && !km_ttlv_type_has_bytes(rule->type)) {
        km_buffer_printf(detail, " value=%lld", (long long)km_attribute_value_number(instance->value));
    }
}

static KM_RESULT edit_and_note(km_handler_context *context, Pb__Key *key, Pb__AttributeEdit *const *edits, size_t count,
                               int64_t now, km_buffer *detail, Pb__Attribute ***out) {
    KM_TRY(km_attributes_edit(key, edits, count, now, context->arena, out, &context->object_fault));
    for (size_t i = 0; i < count; i++)
        note_edit(edits[i], (*out)[i], context->arena, detail);
    return KM_SUCCESS;
}

km_status km_key_edit_attributes(km_handler_context *context, Pb__Key *key, Pb__AttributeEdit *const *edits,
                                 size_t count, km_buffer *detail, Pb__Attribute ***out) {
    return edit_and_note(context, key, edits, count, km_store_open_change(context->store)->now, detail, out);
}

km_status km_key_add_first_attributes(km_handler_context *context, Pb__Key *draft, km_attributes given,
                                      km_buffer *detail) {
    if (given.count > KM_MAX_ATTRIBUTES)
        return km_fail(KM_INVALID, "a key has at most %d attributes", KM_MAX_ATTRIBUTES);
    Pb__AttributeEdit **edits = KM_ARENA_NEW(context->arena, Pb__AttributeEdit *, given.count);
    for (size_t i = 0; i < given.count; i++)
        edits[i] = km_attribute_edit_new(context->arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD, given.items[i]);
    Pb__Attribute **added = NULL;
    KM_TRY(edit_and_note(context, draft, edits, given.count, context->start_time, detail, &added));

    // The change that stores the key checks this again. Checking now spares an HSM a key that would be thrown away.
    if (draft->n_attributes == 0)
        return KM_SUCCESS;
    return km_store_check_coordinators_upgraded(context->store, KM_ATTRIBUTES_FEATURE);
}
