#include "coordinator/control/keys/key_attributes.h"

#include "common/formats/json.h"
#include "common/objects/attribute_edits.h"
#include "store/transaction.h"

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

km_status km_key_edit_attributes(km_handler_context *context, Pb__Key *key, Pb__AttributeEdit *const *edits,
                                 size_t count, km_buffer *detail, Pb__Attribute ***out) {
    int64_t now = km_store_open_change(context->store)->now;
    KM_TRY(km_attributes_edit(key, edits, count, now, context->arena, out, &context->object_fault));
    for (size_t i = 0; i < count; i++)
        note_edit(edits[i], (*out)[i], context->arena, detail);
    return KM_SUCCESS;
}
