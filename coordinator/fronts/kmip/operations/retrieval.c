// The operations that read one object: Get, Check, Get Attributes and Get Attribute List.
#include "coordinator/fronts/kmip/operations/retrieval.h"

#include "common/objects/object_use.h"
#include "coordinator/fronts/kmip/operations/operations.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"
#include "coordinator/fronts/kmip/translation/managed_object.h"

km_status km_kmip_describe(km_kmip_exchange *exchange, km_sequence_step *next) {
    KM_TRY(km_kmip_take_object(exchange));
    Pb__DescribeObjectRequest request = PB__DESCRIBE_OBJECT_REQUEST__INIT;
    request.key = exchange->object;
    return km_sequence_call(&exchange->sequence, KM_METHOD_DESCRIBE_OBJECT, &request, (km_span){0}, next);
}

// ---- Get

static KM_RESULT on_exported(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    const Pb__ExportObjectResponse *exported = response;
    km_ttlv_add_enumeration(exchange->arena, exchange->reply, KM_TAG_OBJECT_TYPE,
                            (uint32_t)km_attributes_number(KM_ATTRIBUTES_OF(exported->key), KM_TAG_OBJECT_TYPE));
    km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);
    KM_TRY(km_kmip_object_write(exchange, exported));
    return km_kmip_succeed(exchange);
}

km_status km_kmip_get(km_kmip_exchange *exchange) {
    const km_ttlv *payload = exchange->payload, *format = NULL, *wrap_type = NULL;
    if (km_ttlv_find(payload, KM_TAG_KEY_WRAPPING_SPECIFICATION))
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              km_fail(KM_UNSUPPORTED, "Get cannot wrap a key; leave out KeyWrappingSpecification"));
    KM_TRY(km_ttlv_check_tags(payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_KEY_FORMAT_TYPE, KM_TAG_KEY_WRAP_TYPE,
                                               KM_TAG_KEY_COMPRESSION_TYPE)));
    KM_TRY(km_ttlv_optional(payload, KM_TAG_KEY_FORMAT_TYPE, KM_TTLV_ENUMERATION, &format));
    KM_TRY(km_kmip_check_compression(exchange, payload));
    // No object is registered wrapped, so both of its values mean the same.
    KM_TRY(km_ttlv_optional(payload, KM_TAG_KEY_WRAP_TYPE, KM_TTLV_ENUMERATION, &wrap_type));
    if (wrap_type && !km_kmip_value_name(KM_TAG_KEY_WRAP_TYPE, (uint32_t)wrap_type->number))
        return km_fail(KM_INVALID, "KeyWrapType must be NotWrapped or AsRegistered");

    KM_TRY(km_kmip_take_object(exchange));
    Pb__ExportObjectRequest request = PB__EXPORT_OBJECT_REQUEST__INIT;
    request.key = exchange->object;
    request.format = format ? (uint32_t)format->number : 0;
    return km_sequence_call(&exchange->sequence, KM_METHOD_EXPORT_OBJECT, &request, (km_span){0}, on_exported);
}

// ---- Check

typedef struct {
    const km_ttlv *usage, *lease;
} checking;

static KM_RESULT check_use(km_kmip_exchange *exchange, const Pb__Key *key) {
    const checking *wanted = exchange->state;
    // The result reason comes from the call's fault, as if DescribeObject had refused.
    km_object_fault *fault = &exchange->sequence.call.object_fault;
    km_object_use use = km_object_use_of(key);
    KM_TRY(km_object_use_check(&use, wanted->usage ? (uint32_t)wanted->usage->number : 0,
                               km_submitter_time(exchange->sequence.context->submitter), key->name, fault));
    if (key->state != PB__KEY_STATE__KEY_STATE_ENABLED) {
        *fault = KM_OBJECT_FAULT_STATE;
        return km_fail(KM_PRECONDITION, "an operator has disabled the object '%s'", key->name);
    }

    int64_t longest = km_attributes_number(KM_ATTRIBUTES_OF(key), KM_TAG_LEASE_TIME);
    if (wanted->lease && wanted->lease->number > longest)
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_PERMISSION_DENIED,
                              KM_KMIP_RESULT_REASON_PERMISSION_DENIED,
                              km_fail(KM_PRECONDITION, "the object's LeaseTime is only %d seconds", (int)longest));
    return KM_SUCCESS;
}

static KM_RESULT on_described_to_check(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    const Pb__DescribeObjectResponse *described = response;
    KM_TRY(check_use(exchange, described->key));
    km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);
    return km_kmip_succeed(exchange);
}

km_status km_kmip_check(km_kmip_exchange *exchange) {
    // No object has usage limits, so any count passes.
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_USAGE_LIMITS_COUNT,
                                                         KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, KM_TAG_LEASE_TIME)));
    checking *wanted = exchange->state = KM_ARENA_NEW(exchange->arena, checking, 1);
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, KM_TTLV_INTEGER, &wanted->usage));
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_LEASE_TIME, KM_TTLV_INTERVAL, &wanted->lease));
    return km_kmip_describe(exchange, on_described_to_check);
}

// ---- Attributes

// Each instance is written once, however often the request names it.
static KM_RESULT write_named(km_kmip_exchange *exchange, const km_ttlv *reference, km_attributes left,
                             km_ttlv *parent) {
    Pb__Attribute *wanted = NULL;
    KM_TRY(km_kmip_reference_read(exchange, reference, &wanted));
    for (size_t i = 0; wanted && i < left.count; i++)
        if (left.items[i] && km_attribute_same_name(left.items[i], wanted)) {
            km_kmip_attribute_write(exchange, left.items[i], parent);
            left.items[i] = NULL;
        }
    return KM_SUCCESS;
}

// Cosmian's examples ask for all attributes with an empty AttributeReference.
static bool names_an_attribute(const km_ttlv *field) {
    return field->tag != KM_TAG_UNIQUE_IDENTIFIER && (field->type != KM_TTLV_STRUCTURE || field->first);
}

static KM_RESULT on_described_for_values(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    const Pb__DescribeObjectResponse *described = response;
    km_attributes attributes = km_kmip_attributes_of_object(exchange, described->key);

    km_ttlv *parent = exchange->reply;
    km_ttlv_add_text(exchange->arena, parent, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);
    if (exchange->version >= KM_KMIP_2_0)
        parent = km_ttlv_add_structure(exchange->arena, parent, KM_TAG_ATTRIBUTES);

    bool wants_all = true;
    for (const km_ttlv *field = exchange->payload->first; field; field = field->next)
        if (names_an_attribute(field)) {
            wants_all = false;
            KM_TRY(write_named(exchange, field, attributes, parent));
        }
    for (size_t i = 0; wants_all && i < attributes.count; i++)
        km_kmip_attribute_write(exchange, attributes.items[i], parent);
    return km_kmip_succeed(exchange);
}

km_status km_kmip_get_attributes(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload,
                              KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_ATTRIBUTE_NAME, KM_TAG_ATTRIBUTE_REFERENCE)));
    return km_kmip_describe(exchange, on_described_for_values);
}

static KM_RESULT on_described_for_names(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    const Pb__DescribeObjectResponse *described = response;
    km_attributes attributes = km_kmip_attributes_of_object(exchange, described->key);

    km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);
    for (size_t i = 0; i < attributes.count; i++) {
        size_t first = 0;
        while (!km_attribute_same_name(attributes.items[first], attributes.items[i]))
            first++;
        if (first == i)
            km_kmip_reference_write(exchange, attributes.items[i], exchange->reply);
    }
    return km_kmip_succeed(exchange);
}

km_status km_kmip_get_attribute_list(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER)));
    return km_kmip_describe(exchange, on_described_for_names);
}
