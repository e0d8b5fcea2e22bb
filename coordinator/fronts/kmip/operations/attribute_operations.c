// The operations that change an attribute: Add, Modify, Set, Delete and Adjust Attribute.
#include "common/objects/attribute_rules.h"
#include "coordinator/fronts/kmip/operations/operations.h"
#include "coordinator/fronts/kmip/operations/retrieval.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"

enum { MAX_ADJUSTMENT_TRIES = 32 };

static KM_RESULT update(km_kmip_exchange *exchange, Pb__AttributeEdit **edits, size_t count, km_sequence_step *next) {
    KM_TRY(km_kmip_take_object(exchange));
    Pb__UpdateObjectRequest request = PB__UPDATE_OBJECT_REQUEST__INIT;
    request.key = exchange->object;
    request.edits = edits;
    request.n_edits = count;
    return km_sequence_call(&exchange->sequence, KM_METHOD_UPDATE_OBJECT, &request, (km_span){0}, next);
}

static KM_RESULT on_updated(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    const Pb__UpdateObjectResponse *updated = response;
    km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);

    // 1.x repeats the attribute. A new value is the client's own, but a deleted one may come from a later version.
    const Pb__Attribute *repeated =
        exchange->version < KM_KMIP_2_0 && updated->n_attributes > 0 ? updated->attributes[0] : NULL;
    if (repeated && exchange->operation == KM_KMIP_OPERATION_DELETE_ATTRIBUTE)
        repeated = km_kmip_attribute_in_version(exchange, repeated);
    if (repeated)
        km_kmip_attribute_write(exchange, repeated, exchange->reply);
    return km_kmip_succeed(exchange);
}

static KM_RESULT submit(km_kmip_exchange *exchange, Pb__AttributeEdit *edit) {
    return update(exchange, &edit, 1, on_updated);
}

// Reads a New Attribute or a Current Attribute.
static KM_RESULT read_enclosed(km_kmip_exchange *exchange, uint32_t tag, Pb__Attribute **out) {
    const km_ttlv *holder = NULL;
    KM_TRY(km_ttlv_required(exchange->payload, tag, KM_TTLV_STRUCTURE, &holder));
    if (!holder->first || holder->first->next)
        return km_fail(KM_INVALID, "%s must hold exactly one attribute", km_kmip_tag_name(tag));
    return km_kmip_attribute_read(exchange, holder->first, out);
}

// Reads the attribute with its new value. The payload may have `other_tag` too, in 2.x.
static KM_RESULT read_new(km_kmip_exchange *exchange, uint32_t other_tag, Pb__Attribute **out) {
    if (exchange->version >= KM_KMIP_2_0) {
        KM_TRY(
            km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_NEW_ATTRIBUTE, other_tag)));
        return read_enclosed(exchange, KM_TAG_NEW_ATTRIBUTE, out);
    }

    const km_ttlv *item = NULL;
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_ATTRIBUTE)));
    KM_TRY(km_ttlv_required(exchange->payload, KM_TAG_ATTRIBUTE, KM_TTLV_STRUCTURE, &item));
    return km_kmip_attribute_read(exchange, item, out);
}

// Reads the payload's Attribute Name, or in 2.x its Attribute Reference.
static KM_RESULT read_reference(km_kmip_exchange *exchange, Pb__Attribute **out) {
    uint32_t tag = exchange->version < KM_KMIP_2_0 ? KM_TAG_ATTRIBUTE_NAME : KM_TAG_ATTRIBUTE_REFERENCE;
    const km_ttlv *reference = km_ttlv_find(exchange->payload, tag);
    KM_TRY(km_ttlv_required(exchange->payload, tag, reference ? reference->type : KM_TTLV_TEXT, &reference));
    KM_TRY(km_kmip_reference_read(exchange, reference, out));
    if (!*out)
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_ITEM_NOT_FOUND,
                              KM_KMIP_RESULT_REASON_UNSUPPORTED_ATTRIBUTE,
                              km_fail(KM_INVALID, "%s names no attribute that KMIP has", km_kmip_tag_name(tag)));
    return KM_SUCCESS;
}

static KM_RESULT add_or_set(km_kmip_exchange *exchange, Pb__AttributeAction action) {
    Pb__AttributeEdit *edit = km_attribute_edit_new(exchange->arena, action, NULL);
    KM_TRY(read_new(exchange, 0, &edit->attribute));
    return submit(exchange, edit);
}

km_status km_kmip_add_attribute(km_kmip_exchange *exchange) {
    return add_or_set(exchange, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD);
}

km_status km_kmip_set_attribute(km_kmip_exchange *exchange) {
    return add_or_set(exchange, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_SET);
}

km_status km_kmip_modify_attribute(km_kmip_exchange *exchange) {
    Pb__AttributeEdit *edit =
        km_attribute_edit_new(exchange->arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_MODIFY, NULL);
    KM_TRY(read_new(exchange, KM_TAG_CURRENT_ATTRIBUTE, &edit->attribute));
    if (exchange->version < KM_KMIP_2_0) {
        km_attribute_edit_choose_index(edit, edit->attribute->index);
    } else if (km_ttlv_find(exchange->payload, KM_TAG_CURRENT_ATTRIBUTE)) {
        Pb__Attribute *current = NULL;
        KM_TRY(read_enclosed(exchange, KM_TAG_CURRENT_ATTRIBUTE, &current));
        km_attribute_edit_choose_current(edit, current);
    }
    return submit(exchange, edit);
}

// ---- Delete Attribute

static KM_RESULT read_deletion_in_1(km_kmip_exchange *exchange, Pb__AttributeEdit *edit) {
    const km_ttlv *index = NULL;
    KM_TRY(km_ttlv_check_tags(exchange->payload,
                              KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_ATTRIBUTE_NAME, KM_TAG_ATTRIBUTE_INDEX)));
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_ATTRIBUTE_INDEX, KM_TTLV_INTEGER, &index));
    km_attribute_edit_choose_index(edit, index ? (uint32_t)index->number : 0);
    return read_reference(exchange, &edit->attribute);
}

static KM_RESULT read_deletion_in_2(km_kmip_exchange *exchange, Pb__AttributeEdit *edit) {
    KM_TRY(km_ttlv_check_tags(exchange->payload,
                              KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_CURRENT_ATTRIBUTE, KM_TAG_ATTRIBUTE_REFERENCE)));
    if (!km_ttlv_find(exchange->payload, KM_TAG_CURRENT_ATTRIBUTE)) {
        edit->action = PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL;
        return read_reference(exchange, &edit->attribute);
    }

    KM_TRY(read_enclosed(exchange, KM_TAG_CURRENT_ATTRIBUTE, &edit->attribute));
    km_attribute_edit_choose_current(edit, edit->attribute);
    // UpdateObject refuses a reference to another attribute than the current one.
    bool has_reference = km_ttlv_find(exchange->payload, KM_TAG_ATTRIBUTE_REFERENCE) != NULL;
    return has_reference ? read_reference(exchange, &edit->attribute) : KM_SUCCESS;
}

km_status km_kmip_delete_attribute(km_kmip_exchange *exchange) {
    Pb__AttributeEdit *edit =
        km_attribute_edit_new(exchange->arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE, NULL);
    KM_TRY(exchange->version < KM_KMIP_2_0 ? read_deletion_in_1(exchange, edit) : read_deletion_in_2(exchange, edit));
    return submit(exchange, edit);
}

// ---- Adjust Attribute
//
// It reads the value, and then asks for a change that fails if the value is no longer that one. So no adjustment is
// lost when clients make several at once.

typedef struct {
    Pb__Attribute *attribute;
    int64_t adjustment_type;
    const km_ttlv *amount; // NULL is 1.
    unsigned tries;
} adjusting;

static KM_RESULT refuse_type(km_kmip_exchange *exchange) {
    return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_INVALID_FIELD, KM_KMIP_RESULT_REASON_INVALID_DATA_TYPE,
                          km_fail(KM_INVALID, "only numbers, intervals and dates can be incremented and decremented, "
                                              "by a number or an interval; only numbers and booleans can be negated"));
}

static bool is_quantity(km_ttlv_type type) {
    return type == KM_TTLV_INTEGER || type == KM_TTLV_LONG_INTEGER || type == KM_TTLV_INTERVAL;
}

static bool fits(km_ttlv_type type, int64_t number) {
    if (type == KM_TTLV_INTEGER)
        return number >= INT32_MIN && number <= INT32_MAX;
    return type != KM_TTLV_INTERVAL || (number >= 0 && number <= UINT32_MAX);
}

static KM_RESULT adjust_number(km_kmip_exchange *exchange, km_ttlv_type type, int64_t *number) {
    const adjusting *state = exchange->state;
    bool negates = state->adjustment_type == KM_KMIP_ADJUSTMENT_TYPE_NEGATE;
    if (negates && type == KM_TTLV_BOOLEAN) {
        *number = !*number;
        return KM_SUCCESS;
    }
    bool is_date = type == KM_TTLV_TIME || type == KM_TTLV_TIME_MICROSECONDS;
    if (!is_quantity(type) && (negates || !is_date))
        return refuse_type(exchange);

    int64_t amount = state->amount ? state->amount->number : 1;
    bool overflows = false;
    if (negates)
        overflows = __builtin_sub_overflow(0, *number, number);
    else if (state->adjustment_type == KM_KMIP_ADJUSTMENT_TYPE_INCREMENT)
        overflows = __builtin_add_overflow(*number, amount, number);
    else
        overflows = __builtin_sub_overflow(*number, amount, number);
    if (overflows || !fits(type, *number))
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_INVALID_FIELD, KM_KMIP_RESULT_REASON_NUMERIC_RANGE,
                              km_fail(KM_INVALID, "the result does not fit the type %s", km_ttlv_type_name(type)));
    return KM_SUCCESS;
}

// An attribute that the object lacks counts as 0 or false. A vendor's gets its type from the request.
static km_ttlv_type type_of_missing(const adjusting *state) {
    const km_attribute_rule *rule = km_attribute_rule_of(state->attribute);
    if (rule)
        return is_quantity(rule->type) || rule->type == KM_TTLV_BOOLEAN ? rule->type : KM_TTLV_STRUCTURE;
    if (state->adjustment_type == KM_KMIP_ADJUSTMENT_TYPE_NEGATE)
        return KM_TTLV_BOOLEAN;
    return state->amount ? state->amount->type : KM_TTLV_INTEGER;
}

static km_sequence_step on_described_to_adjust;

static KM_RESULT on_adjusted(km_sequence *sequence, const km_status *outcome, const void *response) {
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    adjusting *state = exchange->state;
    km_object_fault fault = sequence->call.object_fault;
    bool has_changed = fault == KM_OBJECT_FAULT_NO_SUCH_INSTANCE || fault == KM_OBJECT_FAULT_NO_SUCH_ATTRIBUTE ||
                       fault == KM_OBJECT_FAULT_AMBIGUOUS_INSTANCE || fault == KM_OBJECT_FAULT_SINGLE_VALUED;
    if (outcome->code == KM_OK || !has_changed)
        return on_updated(sequence, outcome, response);
    if (++state->tries == MAX_ADJUSTMENT_TRIES)
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_GENERAL_FAILURE,
                              KM_KMIP_RESULT_REASON_SERVER_LIMIT_EXCEEDED,
                              km_fail(KM_BUSY, "other clients keep changing the attribute; try again"));
    return km_kmip_describe(exchange, on_described_to_adjust);
}

static KM_RESULT on_described_to_adjust(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    adjusting *state = exchange->state;
    const Pb__Key *key = ((const Pb__DescribeObjectResponse *)response)->key;

    Pb__Attribute *current = NULL;
    for (size_t i = 0; i < key->n_attributes; i++) {
        if (!km_attribute_same_name(key->attributes[i], state->attribute))
            continue;
        if (current)
            return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_INVALID_FIELD,
                                  KM_KMIP_RESULT_REASON_MULTI_VALUED_ATTRIBUTE,
                                  km_fail(KM_INVALID, "the attribute has several values; use Modify Attribute"));
        current = key->attributes[i];
    }
    if (current && !current->value)
        return refuse_type(exchange);

    km_ttlv_type type = current ? km_attribute_value_type(current->value) : type_of_missing(state);
    int64_t number = current ? km_attribute_value_number(current->value) : 0;
    KM_TRY(adjust_number(exchange, type, &number));
    state->attribute->value = km_attribute_value_of_number(exchange->arena, type, number);

    Pb__AttributeEdit *add =
        km_attribute_edit_new(exchange->arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD, state->attribute);
    Pb__AttributeEdit *modify =
        km_attribute_edit_new(exchange->arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_MODIFY, state->attribute);
    if (current) {
        km_attribute_edit_choose_current(modify, current);
        return update(exchange, (Pb__AttributeEdit *[]){modify}, 1, on_adjusted);
    }
    // Another client may have added the attribute too. A standard number has only one value, so the addition fails
    // then. A vendor's can have several, but then a modification that names no instance fails.
    return update(exchange, (Pb__AttributeEdit *[]){add, modify}, state->attribute->vendor[0] ? 2 : 1, on_adjusted);
}

km_status km_kmip_adjust_attribute(km_kmip_exchange *exchange) {
    const km_ttlv *payload = exchange->payload, *type = NULL;
    KM_TRY(km_ttlv_check_tags(payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_ATTRIBUTE_REFERENCE,
                                               KM_TAG_ADJUSTMENT_TYPE, KM_TAG_ADJUSTMENT_VALUE)));
    KM_TRY(km_ttlv_required(payload, KM_TAG_ADJUSTMENT_TYPE, KM_TTLV_ENUMERATION, &type));
    if (!km_kmip_value_name(KM_TAG_ADJUSTMENT_TYPE, (uint32_t)type->number))
        return km_fail(KM_INVALID, "AdjustmentType must be Increment, Decrement or Negate");

    adjusting *state = exchange->state = KM_ARENA_NEW(exchange->arena, adjusting, 1);
    state->adjustment_type = type->number;
    state->amount = km_ttlv_find(payload, KM_TAG_ADJUSTMENT_VALUE);
    if (state->amount && (type->number == KM_KMIP_ADJUSTMENT_TYPE_NEGATE || !is_quantity(state->amount->type)))
        return refuse_type(exchange);
    KM_TRY(read_reference(exchange, &state->attribute));
    return km_kmip_describe(exchange, on_described_to_adjust);
}
