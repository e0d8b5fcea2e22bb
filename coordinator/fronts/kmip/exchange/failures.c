#include "coordinator/fronts/kmip/exchange/failures.h"

#define REASON(name) KM_KMIP_RESULT_REASON_##name

// 2.0 added more exact reasons, and dropped Illegal Operation.
typedef struct {
    uint32_t in_1, in_2;
} reasons;

static const reasons by_code[] = {
    [KM_INVALID] = {REASON(INVALID_FIELD), REASON(INVALID_FIELD)},
    [KM_OUT_OF_RANGE] = {REASON(INVALID_FIELD), REASON(INVALID_FIELD)},
    [KM_NOT_FOUND] = {REASON(ITEM_NOT_FOUND), REASON(OBJECT_NOT_FOUND)},
    [KM_EXISTS] = {REASON(OBJECT_ALREADY_EXISTS), REASON(OBJECT_ALREADY_EXISTS)},
    [KM_DENIED] = {REASON(PERMISSION_DENIED), REASON(PERMISSION_DENIED)},
    [KM_PRECONDITION] = {REASON(ILLEGAL_OPERATION), REASON(PERMISSION_DENIED)},
    [KM_UNSUPPORTED] = {REASON(FEATURE_NOT_SUPPORTED), REASON(FEATURE_NOT_SUPPORTED)},
    [KM_BUSY] = {REASON(GENERAL_FAILURE), REASON(SERVER_LIMIT_EXCEEDED)},
    [KM_UNAUTHENTICATED] = {REASON(AUTHENTICATION_NOT_SUCCESSFUL), REASON(AUTHENTICATION_NOT_SUCCESSFUL)},
};

static const reasons by_fault[] = {
    [KM_OBJECT_FAULT_DESTROYED] = {REASON(ITEM_NOT_FOUND), REASON(OBJECT_DESTROYED)},
    [KM_OBJECT_FAULT_STATE] = {REASON(PERMISSION_DENIED), REASON(WRONG_KEY_LIFECYCLE_STATE)},
    [KM_OBJECT_FAULT_USAGE_MASK] = {REASON(PERMISSION_DENIED), REASON(INCOMPATIBLE_CRYPTOGRAPHIC_USAGE_MASK)},
    [KM_OBJECT_FAULT_SENSITIVE] = {REASON(SENSITIVE), REASON(SENSITIVE)},
    [KM_OBJECT_FAULT_NOT_EXTRACTABLE] = {REASON(NOT_EXTRACTABLE), REASON(NOT_EXTRACTABLE)},
    [KM_OBJECT_FAULT_FORMAT] = {REASON(KEY_FORMAT_TYPE_NOT_SUPPORTED), REASON(KEY_FORMAT_TYPE_NOT_SUPPORTED)},
    [KM_OBJECT_FAULT_NAME_TAKEN] = {REASON(INVALID_FIELD), REASON(NON_UNIQUE_NAME_ATTRIBUTE)},
    [KM_OBJECT_FAULT_READ_ONLY] = {REASON(PERMISSION_DENIED), REASON(ATTRIBUTE_READ_ONLY)},
    [KM_OBJECT_FAULT_SINGLE_VALUED] = {REASON(ILLEGAL_OPERATION), REASON(ATTRIBUTE_SINGLE_VALUED)},
    [KM_OBJECT_FAULT_NO_SUCH_ATTRIBUTE] = {REASON(ITEM_NOT_FOUND), REASON(ATTRIBUTE_NOT_FOUND)},
    [KM_OBJECT_FAULT_NO_SUCH_INSTANCE] = {REASON(ITEM_NOT_FOUND), REASON(ATTRIBUTE_INSTANCE_NOT_FOUND)},
    [KM_OBJECT_FAULT_AMBIGUOUS_INSTANCE] = {REASON(INVALID_FIELD), REASON(MULTI_VALUED_ATTRIBUTE)},
    [KM_OBJECT_FAULT_MECHANISM] = {REASON(INVALID_FIELD), REASON(BAD_CRYPTOGRAPHIC_PARAMETERS)},
    [KM_OBJECT_FAULT_NO_NONCE] = {REASON(INVALID_MESSAGE), REASON(INVALID_MESSAGE)},
    [KM_OBJECT_FAULT_MECHANISM_DENIED] = {REASON(PERMISSION_DENIED), REASON(PERMISSION_DENIED)},
    [KM_OBJECT_FAULT_DECRYPTION] = {REASON(CRYPTOGRAPHIC_FAILURE), REASON(CRYPTOGRAPHIC_FAILURE)},
};

// Where 1.x gives one operation another reason for a fault.
static const struct {
    km_object_fault fault;
    uint32_t operation, in_1;
} exceptions[] = {
    {KM_OBJECT_FAULT_NAME_TAKEN, KM_KMIP_OPERATION_ADD_ATTRIBUTE, REASON(ILLEGAL_OPERATION)},
    {KM_OBJECT_FAULT_NAME_TAKEN, KM_KMIP_OPERATION_MODIFY_ATTRIBUTE, REASON(ILLEGAL_OPERATION)},
    {KM_OBJECT_FAULT_NO_SUCH_ATTRIBUTE, KM_KMIP_OPERATION_MODIFY_ATTRIBUTE, REASON(INVALID_FIELD)},
};

// The reasons that each version added have consecutive numbers. An older client gets `instead`.
static const struct {
    uint32_t first, last;
    unsigned since;
    uint32_t instead;
} newer_reasons[] = {
    {REASON(ENCODING_OPTION_ERROR), REASON(ENCODING_OPTION_ERROR), KM_KMIP_1_1, REASON(INVALID_FIELD)},
    {REASON(KEY_VALUE_NOT_PRESENT), REASON(ATTESTATION_FAILED), KM_KMIP_1_2, REASON(GENERAL_FAILURE)},
    {REASON(SENSITIVE), REASON(NOT_EXTRACTABLE), KM_KMIP_1_4, REASON(PERMISSION_DENIED)},
    {REASON(OBJECT_ALREADY_EXISTS), REASON(OBJECT_ALREADY_EXISTS), KM_KMIP_1_4, REASON(INVALID_FIELD)},
    // 2.0 defines this one, but OASIS's test cases for 2.0 still want the older reason.
    {REASON(WRONG_KEY_LIFECYCLE_STATE), REASON(WRONG_KEY_LIFECYCLE_STATE), KM_KMIP_2_1, REASON(PERMISSION_DENIED)},
    {REASON(INVALID_TICKET), REASON(PUBLIC_PROTECTION_STORAGE_UNAVAILABLE), KM_KMIP_2_0, REASON(GENERAL_FAILURE)},
    {REASON(UNKNOWN_OBJECT_GROUP), REASON(DUPLICATE_PROCESS_REQUEST), KM_KMIP_2_1, REASON(GENERAL_FAILURE)},
};

static const char no_such_object[] =
    "no object has this identifier, or the client's role does not let it see the object";

static uint32_t choose(unsigned version, reasons choices) {
    uint32_t reason = version < KM_KMIP_2_0 ? choices.in_1 : choices.in_2;
    for (size_t i = 0; i < KM_COUNT(newer_reasons); i++)
        if (reason >= newer_reasons[i].first && reason <= newer_reasons[i].last && version < newer_reasons[i].since)
            return newer_reasons[i].instead;
    return reason ? reason : REASON(GENERAL_FAILURE);
}

static reasons reasons_for_fault(km_object_fault fault, uint32_t operation) {
    reasons found = (size_t)fault < KM_COUNT(by_fault) ? by_fault[fault] : (reasons){0};
    for (size_t i = 0; i < KM_COUNT(exceptions); i++)
        if (exceptions[i].fault == fault && exceptions[i].operation == operation)
            found.in_1 = exceptions[i].in_1;
    return found;
}

static reasons reasons_for(const km_kmip_exchange *exchange, const km_status *status) {
    const km_sequence *sequence = &exchange->sequence;
    if (exchange->reason)
        return (reasons){exchange->reason, exchange->reason};
    if (sequence->call.object_fault)
        return reasons_for_fault(sequence->call.object_fault, exchange->operation);
    return (size_t)status->code < KM_COUNT(by_code) ? by_code[status->code] : (reasons){0};
}

// Whether a call on the item's object has failed with this code, and with no more exact cause.
static bool failed_on_object(const km_kmip_exchange *exchange, const km_status *status, km_code code) {
    return status->code == code && exchange->object && exchange->sequence.last_method && !exchange->reason &&
           !exchange->sequence.call.object_fault;
}

km_status km_kmip_no_such_object(km_kmip_exchange *exchange) {
    return km_kmip_refuse(exchange, REASON(ITEM_NOT_FOUND), REASON(OBJECT_NOT_FOUND),
                          km_fail(KM_NOT_FOUND, "%s", no_such_object));
}

bool km_kmip_is_denied_on_object(const km_kmip_exchange *exchange, const km_status *status) {
    return failed_on_object(exchange, status, KM_DENIED);
}

km_kmip_failure km_kmip_failure_of(const km_kmip_exchange *exchange, const km_status *status) {
    return (km_kmip_failure){.reason = choose(exchange->version, reasons_for(exchange, status)),
                             .message =
                                 failed_on_object(exchange, status, KM_NOT_FOUND) ? no_such_object : status->message};
}

uint32_t km_kmip_reason_for_unread(unsigned version, km_code code) {
    if (code == KM_BUSY)
        return choose(version, by_code[KM_BUSY]);
    if (code == KM_UNSUPPORTED)
        return choose(version, (reasons){REASON(INVALID_MESSAGE), REASON(UNSUPPORTED_PROTOCOL_VERSION)});
    return REASON(INVALID_MESSAGE);
}
