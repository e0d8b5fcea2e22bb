// Locate. A filter that cannot be applied is refused, because a client would otherwise take the wrong key.
#include "common/objects/attribute_check.h"
#include "common/objects/object_name.h"
#include "coordinator/fronts/kmip/operations/operations.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"

enum { MAX_LOCATED = 10000 }; // SearchKeys' own limit.

typedef struct {
    Pb__SearchKeysRequest search;
    uint32_t maximum;     // UINT32_MAX if the client gave none.
    bool matches_nothing; // That is clear without a search.
} locating;

static KM_RESULT read_count(const km_ttlv *payload, uint32_t tag, uint32_t *out) {
    const km_ttlv *count = NULL;
    KM_TRY(km_ttlv_optional(payload, tag, KM_TTLV_INTEGER, &count));
    if (count && count->number < 0)
        return km_fail(KM_INVALID, "%s is negative", km_kmip_tag_name(tag));
    if (count)
        *out = (uint32_t)count->number;
    return KM_SUCCESS;
}

static KM_RESULT read_storage_status(km_kmip_exchange *exchange, locating *state) {
    const km_ttlv *mask = NULL;
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_STORAGE_STATUS_MASK, KM_TTLV_INTEGER, &mask));
    if (!mask)
        return KM_SUCCESS;
    if (mask->number & ~(KM_KMIP_STORAGE_STATUS_MASK_ON_LINE_STORAGE | KM_KMIP_STORAGE_STATUS_MASK_ARCHIVAL_STORAGE))
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              km_fail(KM_UNSUPPORTED, "StorageStatusMask may name on-line and archival storage only; "
                                                      "destroyed objects cannot be located"));
    // No object is ever archived.
    state->matches_nothing |= mask->number == KM_KMIP_STORAGE_STATUS_MASK_ARCHIVAL_STORAGE;
    return KM_SUCCESS;
}

static KM_RESULT read_group_member(km_kmip_exchange *exchange, locating *state, km_attributes *filters) {
    const km_ttlv *member = NULL;
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_OBJECT_GROUP_MEMBER, KM_TTLV_ENUMERATION, &member));
    if (!member)
        return KM_SUCCESS;

    if (member->number == KM_KMIP_OBJECT_GROUP_MEMBER_GROUP_MEMBER_FRESH) {
        Pb__AttributeValue *yes = km_attribute_value_of_number(exchange->arena, KM_TTLV_BOOLEAN, true);
        km_attributes_append(exchange->arena, filters, km_attribute_new(exchange->arena, KM_TAG_FRESH, yes));
        return KM_SUCCESS;
    }
    if (member->number != KM_KMIP_OBJECT_GROUP_MEMBER_GROUP_MEMBER_DEFAULT)
        return km_fail(KM_INVALID, "ObjectGroupMember must be GroupMemberFresh or GroupMemberDefault");
    if (!km_attributes_find(*filters, KM_TAG_OBJECT_GROUP))
        return km_fail(KM_INVALID, "GroupMemberDefault needs an ObjectGroup");
    // The standard lets the server choose a group's default member. It is the newest.
    state->maximum = KM_MIN(state->maximum, 1);
    state->matches_nothing |= state->search.offset > 0;
    return KM_SUCCESS;
}

static KM_RESULT filter_by_state(const Pb__AttributeValue *value, locating *state) {
    if (!value || km_attribute_value_type(value) != KM_TTLV_ENUMERATION ||
        !km_kmip_value_name(KM_TAG_STATE, value->enumeration))
        return km_fail(KM_INVALID, "State must be one of the enumeration's values");
    Pb__ObjectState wanted = (Pb__ObjectState)value->enumeration;
    state->matches_nothing |= state->search.object_state && state->search.object_state != wanted;
    state->search.object_state = wanted;
    return KM_SUCCESS;
}

// No identifier is the start of another, so the prefix finds just that object.
static KM_RESULT filter_by_identifier(const Pb__AttributeValue *value, locating *state) {
    if (!value || km_attribute_value_type(value) != KM_TTLV_TEXT)
        return km_fail(KM_INVALID, "UniqueIdentifier must be a TextString");
    km_span identifier = km_span_of(value->text);
    if (km_object_name_scope(identifier).len > 0 && km_span_starts_with(identifier, state->search.prefix))
        state->search.prefix = value->text;
    else
        state->matches_nothing = true;
    return KM_SUCCESS;
}

// SearchKeys takes an attribute without a value or fields to match any value. KMIP means that only for the standard
// structures, whose fields are optional in a filter.
static KM_RESULT filter_by_attribute(km_arena *arena, Pb__Attribute *filter, km_attributes *filters) {
    const km_attribute_rule *rule = km_attribute_rule_of(filter);
    if (!filter->value && filter->n_fields == 0 && !(rule && rule->type == KM_TTLV_STRUCTURE))
        return km_fail(KM_INVALID, "the filter on '%.128s' is an empty structure; give it a value",
                       km_attribute_label(filter, arena));

    // Policy names are not stored, so every object is under the standard's default one.
    bool matches_all = km_attribute_is(filter, KM_TAG_OPERATION_POLICY_NAME) &&
                       km_span_is(km_attribute_value_bytes(filter->value), "default");
    if (!matches_all)
        km_attributes_append(arena, filters, filter);
    return KM_SUCCESS;
}

static KM_RESULT read_filters(km_kmip_exchange *exchange, locating *state) {
    km_attributes given = {0}, filters = {0};
    KM_TRY(km_kmip_attributes_collect(exchange, exchange->payload, &given));
    for (size_t i = 0; i < given.count; i++) {
        Pb__Attribute *filter = given.items[i];
        if (km_attribute_is(filter, KM_TAG_STATE))
            KM_TRY(filter_by_state(filter->value, state));
        else if (km_attribute_is(filter, KM_TAG_UNIQUE_IDENTIFIER))
            KM_TRY(filter_by_identifier(filter->value, state));
        else
            KM_TRY(filter_by_attribute(exchange->arena, filter, &filters));
    }

    KM_TRY(read_storage_status(exchange, state));
    KM_TRY(read_group_member(exchange, state, &filters));
    KM_ATTRIBUTES_PUT(&state->search, filters);
    return KM_SUCCESS;
}

static KM_RESULT answer(km_kmip_exchange *exchange, const Pb__SearchKeysResponse *found) {
    const locating *state = exchange->state;
    if (found->more && state->maximum > MAX_LOCATED)
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_RESPONSE_TOO_LARGE,
                              KM_KMIP_RESULT_REASON_RESPONSE_TOO_LARGE,
                              km_fail(KM_OUT_OF_RANGE,
                                      "more than %d objects match; add a filter, or ask for pages "
                                      "with MaximumItems and OffsetItems",
                                      MAX_LOCATED));

    // An empty page says nothing about how many were skipped.
    uint32_t offset = state->search.offset;
    if (exchange->version >= KM_KMIP_1_3 && !found->more && (found->n_keys > 0 || offset == 0))
        km_ttlv_add_integer(exchange->arena, exchange->reply, KM_TAG_LOCATED_ITEMS, (int32_t)(offset + found->n_keys));

    exchange->placeholder = (km_span){0};
    size_t count = KM_MIN(found->n_keys, state->maximum);
    for (size_t i = 0; i < count; i++) {
        km_span name = km_span_of(found->keys[i]);
        if (km_object_name_scope(name).len == 0)
            continue;
        km_ttlv_add_span(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, KM_TTLV_TEXT, name);
        // The last page of several matches is no lone match, unless the client asked for one object.
        if (count == 1 && (offset == 0 || state->maximum == 1))
            exchange->placeholder = name;
    }
    return km_kmip_succeed(exchange);
}

static KM_RESULT on_found(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    return answer(km_kmip_exchange_of(sequence), response);
}

km_status km_kmip_locate(km_kmip_exchange *exchange) {
    // FortiGate puts its filters in a Template-Attribute, and libkmip sends Offset Items under version 1.0.
    KM_TRY(
        km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_MAXIMUM_ITEMS, KM_TAG_OFFSET_ITEMS,
                                                      KM_TAG_STORAGE_STATUS_MASK, KM_TAG_OBJECT_GROUP_MEMBER,
                                                      KM_TAG_ATTRIBUTE, KM_TAG_TEMPLATE_ATTRIBUTE, KM_TAG_ATTRIBUTES)));
    locating *state = exchange->state = KM_ARENA_NEW(exchange->arena, locating, 1);
    *state = (locating){.search = PB__SEARCH_KEYS_REQUEST__INIT, .maximum = UINT32_MAX};
    state->search.prefix = KM_OBJECT_NAME_PREFIX;
    state->search.objects_only = true;
    KM_TRY(read_count(exchange->payload, KM_TAG_MAXIMUM_ITEMS, &state->maximum));
    KM_TRY(read_count(exchange->payload, KM_TAG_OFFSET_ITEMS, &state->search.offset));
    KM_TRY(read_filters(exchange, state));
    if (state->matches_nothing)
        return answer(exchange, &(Pb__SearchKeysResponse)PB__SEARCH_KEYS_RESPONSE__INIT);

    // A maximum of 0 asks only for the number of matches.
    state->search.limit = state->maximum == 0 ? MAX_LOCATED : KM_MIN(state->maximum, MAX_LOCATED);
    return km_sequence_call(&exchange->sequence, KM_METHOD_SEARCH_KEYS, &state->search, (km_span){0}, on_found);
}
