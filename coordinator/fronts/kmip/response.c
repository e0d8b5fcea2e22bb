#include "coordinator/fronts/kmip/response.h"

#include <time.h>

#include "common/kmip/ttlv_binary.h"
#include "coordinator/fronts/kmip/exchange/failures.h"

km_kmip_response km_kmip_response_new(km_arena *arena, unsigned version) {
    km_ttlv *message = km_ttlv_add_structure(arena, NULL, KM_TAG_RESPONSE_MESSAGE);
    km_ttlv *header = km_ttlv_add_structure(arena, message, KM_TAG_RESPONSE_HEADER);
    km_kmip_version_add(arena, header, version);
    km_ttlv_add_number(arena, header, KM_TAG_TIME_STAMP, KM_TTLV_TIME, time(NULL));
    km_ttlv *count = km_ttlv_add_integer(arena, header, KM_TAG_BATCH_COUNT, 0);
    return (km_kmip_response){.message = message, .batch_count = count, .bytes = km_ttlv_encoded_bytes(message)};
}

static km_ttlv *answer_new(km_arena *arena, const km_kmip_item *item, uint32_t result) {
    km_ttlv *answer = km_ttlv_add_structure(arena, NULL, KM_TAG_BATCH_ITEM);
    if (item)
        km_ttlv_add_enumeration(arena, answer, KM_TAG_OPERATION, item->operation);
    if (item && item->id)
        km_ttlv_add_bytes(arena, answer, KM_TAG_UNIQUE_BATCH_ITEM_ID, item->id->bytes);
    km_ttlv_add_enumeration(arena, answer, KM_TAG_RESULT_STATUS, result);
    return answer;
}

void km_kmip_payload_drop(km_ttlv *payload, uint32_t tag) {
    km_ttlv *rest = payload->first;
    payload->first = payload->last = NULL;
    while (rest) {
        km_ttlv *field = rest;
        rest = field->next;
        field->next = NULL;
        if (field->tag != tag)
            km_ttlv_append(payload, field);
    }
}

km_ttlv *km_kmip_success_new(km_arena *arena, const km_kmip_item *item, km_ttlv *payload) {
    km_ttlv *answer = answer_new(arena, item, KM_KMIP_RESULT_STATUS_SUCCESS);
    if (item->ephemeral)
        km_kmip_payload_drop(payload, KM_TAG_DATA);
    km_ttlv_append(answer, payload);
    return answer;
}

size_t km_kmip_change_answer_bytes(km_arena *arena, const km_kmip_item *item) {
    enum { IDENTIFIER_BYTES = KM_TTLV_HEADER_BYTES + 64, NUMBER_BYTES = 2 * KM_TTLV_HEADER_BYTES };
    size_t bytes = km_ttlv_encoded_bytes(answer_new(arena, item, KM_KMIP_RESULT_STATUS_SUCCESS)) +
                   KM_TTLV_HEADER_BYTES + IDENTIFIER_BYTES;
    if (item->operation == KM_KMIP_OPERATION_CREATE_KEY_PAIR)
        return bytes + IDENTIFIER_BYTES;
    // The number is Create's ObjectType, or the index of the attribute that 1.x repeats.
    const km_ttlv *attribute = km_ttlv_find(item->payload, KM_TAG_ATTRIBUTE);
    return bytes + NUMBER_BYTES + (attribute ? km_ttlv_encoded_bytes(attribute) : 0);
}

km_ttlv *km_kmip_failure_new(km_arena *arena, const km_kmip_item *item, uint32_t reason, const char *text) {
    km_ttlv *answer = answer_new(arena, item, KM_KMIP_RESULT_STATUS_OPERATION_FAILED);
    km_ttlv_add_enumeration(arena, answer, KM_TAG_RESULT_REASON, reason);
    // PyKMIP fails on a failure that has no message.
    km_ttlv_add_text(arena, answer, KM_TAG_RESULT_MESSAGE,
                     *text ? km_arena_text(arena, km_span_of(text)) : "the operation failed");
    return answer;
}

bool km_kmip_response_add(km_kmip_response *response, km_ttlv *answer, size_t max_bytes) {
    size_t bytes = km_ttlv_encoded_bytes(answer);
    if (bytes > max_bytes)
        return false;
    km_ttlv_append(response->message, answer);
    response->batch_count->number++;
    response->bytes += bytes;
    return true;
}

void km_kmip_response_mark_undone(km_kmip_response *response) {
    for (km_ttlv *answer = response->message->first->next; answer; answer = answer->next)
        for (km_ttlv *field = answer->first; field; field = field->next)
            if (field->tag == KM_TAG_RESULT_STATUS && field->number == KM_KMIP_RESULT_STATUS_SUCCESS)
                field->number = KM_KMIP_RESULT_STATUS_OPERATION_UNDONE;
}

km_ttlv *km_kmip_refusal_new(km_arena *arena, unsigned version, const km_status *status) {
    km_kmip_response response = km_kmip_response_new(arena, version);
    uint32_t reason = km_kmip_reason_for_unread(version, status->code);
    km_kmip_response_add(&response, km_kmip_failure_new(arena, NULL, reason, status->message), SIZE_MAX);
    return response.message;
}
