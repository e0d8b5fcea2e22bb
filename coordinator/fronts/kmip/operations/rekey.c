// Re-key: a new symmetric key that takes over the Names and the attributes of another. The old key keeps its state.
#include "common/objects/attribute_rules.h"
#include "common/objects/object_life.h"
#include "common/objects/object_name.h"
#include "coordinator/fronts/kmip/operations/creation.h"
#include "coordinator/fronts/kmip/operations/operations.h"
#include "coordinator/fronts/kmip/operations/retrieval.h"

typedef struct {
    const km_ttlv *offset;
    km_attributes given;
} rekeying;

static bool was_deactivated_by_revocation(const Pb__Key *key) {
    const Pb__Attribute *reason = km_attributes_find(KM_ATTRIBUTES_OF(key), KM_TAG_REVOCATION_REASON);
    return reason && km_object_revoked_state(reason) == PB__OBJECT_STATE__OBJECT_STATE_DEACTIVATED;
}

static bool is_inherited(const Pb__Key *old, const Pb__Attribute *attribute) {
    if (attribute->vendor[0])
        return true;
    const km_attribute_rule *rule = km_attribute_rule_of(attribute);
    if (!rule || rule->setting == KM_SET_BY_SERVER || rule->setting == KM_SET_BY_REVOCATION)
        return false;

    switch (rule->tag) {
    case KM_TAG_NAME: // It moves instead.
    case KM_TAG_LINK: // This and the others describe the old key alone.
    case KM_TAG_FRESH:
    case KM_TAG_ORIGINAL_CREATION_DATE:
    case KM_TAG_RANDOM_NUMBER_GENERATOR:
    case KM_TAG_KEY_FORMAT_TYPE:
        return false;
    case KM_TAG_DEACTIVATION_DATE: // The date of a revocation would make the new key useless from the start.
        return !was_deactivated_by_revocation(old);
    default:
        return true;
    }
}

// The new key becomes active at `activation`, and its other dates keep their distance from that moment.
static KM_RESULT move_dates(km_arena *arena, int64_t activation, km_attributes *attributes) {
    static const uint32_t later_dates[] = {KM_TAG_PROCESS_START_DATE, KM_TAG_PROTECT_STOP_DATE,
                                           KM_TAG_DEACTIVATION_DATE};
    const Pb__Attribute *old_activation = km_attributes_find(*attributes, KM_TAG_ACTIVATION_DATE);

    for (size_t i = 0; old_activation && i < KM_COUNT(later_dates); i++) {
        if (!km_attributes_find(*attributes, later_dates[i]))
            continue;
        int64_t date = km_attributes_number(*attributes, later_dates[i]);
        if (__builtin_sub_overflow(date, km_attribute_value_number(old_activation->value), &date) ||
            __builtin_add_overflow(date, activation, &date))
            return km_fail(KM_INVALID, "with this Offset the new %s is out of range", km_kmip_tag_name(later_dates[i]));
        km_attributes_set_number(arena, attributes, later_dates[i], KM_TTLV_TIME, date);
    }
    km_attributes_set_number(arena, attributes, KM_TAG_ACTIVATION_DATE, KM_TTLV_TIME, activation);
    return KM_SUCCESS;
}

static Pb__AttributeEdit *add_edit(km_arena *arena, Pb__UpdateObjectRequest *request, Pb__AttributeAction action,
                                   Pb__Attribute *attribute) {
    return request->edits[request->n_edits++] = km_attribute_edit_new(arena, action, attribute);
}

// Moves the old key's Names to `attributes`, and links the old key to the new one.
static Pb__UpdateObjectRequest *hand_over(km_arena *arena, const Pb__Key *old, const char *new_name,
                                          km_attributes *attributes) {
    Pb__UpdateObjectRequest *request = km_pb_new(arena, &pb__update_object_request__descriptor);
    request->key = old->name;
    request->edits = KM_ARENA_NEW(arena, Pb__AttributeEdit *, old->n_attributes + 1);
    for (size_t i = 0; i < old->n_attributes; i++) {
        Pb__Attribute *name = old->attributes[i];
        if (!km_attribute_is(name, KM_TAG_NAME))
            continue;
        // Naming the value makes the call fail if a client has renamed the key since it was described.
        Pb__AttributeEdit *edit = add_edit(arena, request, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE, name);
        km_attribute_edit_choose_current(edit, name);
        km_attributes_append(arena, attributes, name);
    }
    add_edit(arena, request, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD,
             km_attribute_new_link(arena, KM_KMIP_LINK_TYPE_REPLACEMENT_OBJECT_LINK, new_name));
    return request;
}

// The owner goes on using whichever key has the Name. So a client with which the key is shared must not be able to put
// one there that it can fetch. `attributes` has both flags, because every object has them to hand down.
static KM_RESULT check_export_stays_forbidden(km_kmip_exchange *exchange, const Pb__Key *old,
                                              km_attributes attributes) {
    bool is_exportable = !exchange->forbid_export && km_attributes_number(attributes, KM_TAG_EXTRACTABLE) &&
                         !km_attributes_number(attributes, KM_TAG_SENSITIVE);
    if (old->exportable || !is_exportable)
        return KM_SUCCESS;
    return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_PERMISSION_DENIED, KM_KMIP_RESULT_REASON_PERMISSION_DENIED,
                          km_fail(KM_PRECONDITION, "the key cannot be exported, so neither can its replacement; leave "
                                                   "out Sensitive and Extractable, or use Create"));
}

static KM_RESULT on_described(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    km_arena *arena = exchange->arena;
    const rekeying *state = exchange->state;
    const Pb__Key *old = ((const Pb__DescribeObjectResponse *)response)->key;

    km_attributes inherited = {0};
    for (size_t i = 0; i < old->n_attributes; i++)
        if (is_inherited(old, old->attributes[i]))
            km_attributes_append(arena, &inherited, old->attributes[i]);
    if (state->offset)
        KM_TRY(move_dates(arena, km_submitter_time(sequence->context->submitter) + state->offset->number, &inherited));

    // The new key stays in the old one's scope, whoever asks. Otherwise its owner would lose sight of the Names.
    Pb__CreateObjectRequest request = PB__CREATE_OBJECT_REQUEST__INIT;
    const char *scope = km_arena_text(arena, km_object_name_scope(km_span_of(old->name)));
    KM_TRY(km_object_name_new(scope, arena, &request.key));

    // The old Names come before any new one, because some clients read only the first.
    km_attributes attributes = {0};
    request.replaced = hand_over(arena, old, request.key, &attributes);
    km_kmip_creation_inherit(arena, state->given, &attributes);
    km_kmip_creation_inherit(arena, inherited, &attributes);

    if (km_attributes_number(inherited, KM_TAG_OBJECT_TYPE) != KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY ||
        km_attributes_number(attributes, KM_TAG_OBJECT_TYPE) != KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY)
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_PERMISSION_DENIED,
                              KM_KMIP_RESULT_REASON_INVALID_OBJECT_TYPE,
                              km_fail(KM_INVALID, "Re-key is only for symmetric keys"));
    KM_TRY(check_export_stays_forbidden(exchange, old, attributes));

    km_attributes_append(arena, &attributes,
                         km_attribute_new_link(arena, KM_KMIP_LINK_TYPE_REPLACED_OBJECT_LINK, old->name));
    return km_kmip_creation_submit(exchange, &request, attributes);
}

km_status km_kmip_rekey(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload,
                              KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_OFFSET, KM_TAG_TEMPLATE_ATTRIBUTE,
                                      KM_TAG_ATTRIBUTES, KM_TAG_PROTECTION_STORAGE_MASKS)));
    rekeying *state = exchange->state = KM_ARENA_NEW(exchange->arena, rekeying, 1);
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_OFFSET, KM_TTLV_INTERVAL, &state->offset));
    KM_TRY(km_kmip_creation_read(exchange, &state->given));
    return km_kmip_describe(exchange, on_described);
}
