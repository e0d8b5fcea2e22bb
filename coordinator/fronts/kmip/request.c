#include "coordinator/fronts/kmip/request.h"

#include "common/kmip/ttlv_binary.h"
#include "coordinator/fronts/kmip/exchange/protocol_versions.h"

static KM_RESULT read_continuation(const km_ttlv *header, km_kmip_request *request) {
    const km_ttlv *option;
    KM_TRY(km_ttlv_optional(header, KM_TAG_BATCH_ERROR_CONTINUATION_OPTION, KM_TTLV_ENUMERATION, &option));
    request->on_failure = option ? (uint32_t)option->number : KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_STOP;
    if (request->on_failure < KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_CONTINUE ||
        request->on_failure > KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_UNDO)
        return km_fail(KM_INVALID, "BatchErrorContinuationOption must be Continue, Stop or Undo");
    return KM_SUCCESS;
}

// Some fields need no reading. Items always run in order, and the certificate is the only credential.
static KM_RESULT read_header(const km_ttlv *header, km_kmip_request *request) {
    const km_ttlv *version, *count, *max_size;
    KM_TRY(km_ttlv_required(header, KM_TAG_PROTOCOL_VERSION, KM_TTLV_STRUCTURE, &version));
    KM_TRY(km_kmip_version_read(version, &request->version));
    KM_TRY(km_ttlv_check_tags(
        header, KM_TAGS(KM_TAG_PROTOCOL_VERSION, KM_TAG_BATCH_COUNT, KM_TAG_MAXIMUM_RESPONSE_SIZE, KM_TAG_TIME_STAMP,
                        KM_TAG_BATCH_ORDER_OPTION, KM_TAG_BATCH_ERROR_CONTINUATION_OPTION, KM_TAG_AUTHENTICATION,
                        KM_TAG_ASYNCHRONOUS_INDICATOR, KM_TAG_CLIENT_CORRELATION_VALUE, KM_TAG_SERVER_CORRELATION_VALUE,
                        KM_TAG_ATTESTATION_CAPABLE_INDICATOR, KM_TAG_ATTESTATION_TYPE)));

    KM_TRY(km_ttlv_required(header, KM_TAG_BATCH_COUNT, KM_TTLV_INTEGER, &count));
    if (count->number < 1 || count->number > KM_KMIP_MAX_BATCH_ITEMS)
        return km_fail(KM_INVALID, "a batch has 1 to %d items, not %d", KM_KMIP_MAX_BATCH_ITEMS, (int)count->number);
    request->item_count = (size_t)count->number;

    KM_TRY(km_ttlv_optional(header, KM_TAG_MAXIMUM_RESPONSE_SIZE, KM_TTLV_INTEGER, &max_size));
    request->max_response_bytes = KM_KMIP_MAX_MESSAGE_BYTES;
    if (max_size && max_size->number > 0)
        request->max_response_bytes = KM_MIN((size_t)max_size->number, KM_KMIP_MAX_MESSAGE_BYTES);

    // In 1.x it is a boolean, which only permits an asynchronous answer.
    const km_ttlv *asynchronous = km_ttlv_find(header, KM_TAG_ASYNCHRONOUS_INDICATOR);
    request->must_be_asynchronous = asynchronous && asynchronous->type == KM_TTLV_ENUMERATION &&
                                    asynchronous->number == KM_KMIP_ASYNCHRONOUS_INDICATOR_MANDATORY;
    return read_continuation(header, request);
}

static KM_RESULT read_extensions(const km_ttlv *item, km_kmip_request *request) {
    for (const km_ttlv *field = item->first; field; field = field->next) {
        if (field->tag != KM_TAG_MESSAGE_EXTENSION)
            continue;
        const km_ttlv *critical;
        KM_TRY(km_ttlv_check_type(field, KM_TTLV_STRUCTURE));
        KM_TRY(km_ttlv_required(field, KM_TAG_CRITICALITY_INDICATOR, KM_TTLV_BOOLEAN, &critical));
        if (critical->number)
            request->has_critical_extension = true;
    }
    return KM_SUCCESS;
}

static KM_RESULT read_item(const km_ttlv *item, km_kmip_request *request, km_kmip_item *out) {
    static const km_ttlv no_payload = {.tag = KM_TAG_REQUEST_PAYLOAD, .type = KM_TTLV_STRUCTURE};
    const km_ttlv *operation, *id, *payload, *ephemeral;
    KM_TRY(km_ttlv_check_type(item, KM_TTLV_STRUCTURE));
    KM_TRY(km_ttlv_check_tags(item, KM_TAGS(KM_TAG_OPERATION, KM_TAG_REQUEST_PAYLOAD, KM_TAG_UNIQUE_BATCH_ITEM_ID,
                                            KM_TAG_EPHEMERAL, KM_TAG_MESSAGE_EXTENSION)));
    KM_TRY(km_ttlv_required(item, KM_TAG_OPERATION, KM_TTLV_ENUMERATION, &operation));
    KM_TRY(km_ttlv_optional(item, KM_TAG_UNIQUE_BATCH_ITEM_ID, KM_TTLV_BYTES, &id));
    KM_TRY(km_ttlv_optional(item, KM_TAG_REQUEST_PAYLOAD, KM_TTLV_STRUCTURE, &payload));
    KM_TRY(km_ttlv_optional(item, KM_TAG_EPHEMERAL, KM_TTLV_BOOLEAN, &ephemeral));
    *out = (km_kmip_item){.operation = (uint32_t)operation->number,
                          .id = id,
                          .payload = payload ? payload : &no_payload,
                          .ephemeral = ephemeral && ephemeral->number};
    return read_extensions(item, request);
}

km_status km_kmip_request_read(const km_ttlv *message, km_arena *arena, km_kmip_request *out) {
    if (message->tag != KM_TAG_REQUEST_MESSAGE || message->type != KM_TTLV_STRUCTURE)
        return km_fail(KM_INVALID, "the message is not a RequestMessage");
    const km_ttlv *header;
    KM_TRY(km_ttlv_required(message, KM_TAG_REQUEST_HEADER, KM_TTLV_STRUCTURE, &header));
    KM_TRY(read_header(header, out));
    KM_TRY(km_ttlv_check_tags(message, KM_TAGS(KM_TAG_REQUEST_HEADER, KM_TAG_BATCH_ITEM)));

    size_t count = 0;
    for (const km_ttlv *field = message->first; field; field = field->next)
        count += field != header;
    if (count != out->item_count)
        return km_fail(KM_INVALID, "BatchCount is %zu, but the number of batch items is %zu", out->item_count, count);

    km_kmip_item *item = out->items = KM_ARENA_NEW(arena, km_kmip_item, count);
    for (const km_ttlv *field = message->first; field; field = field->next)
        if (field != header)
            KM_TRY(read_item(field, out, item++));
    return KM_SUCCESS;
}

km_kmip_request km_kmip_request_of_payload(uint32_t operation, const km_ttlv *payload, km_arena *arena) {
    km_kmip_item *item = KM_ARENA_NEW(arena, km_kmip_item, 1);
    *item = (km_kmip_item){.operation = operation, .payload = payload};
    return (km_kmip_request){.version = km_kmip_versions[0],
                             .on_failure = KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_STOP,
                             .max_response_bytes = KM_KMIP_MAX_MESSAGE_BYTES,
                             .items = item,
                             .item_count = 1};
}

// The ProtocolVersion is the first field of the header, which is the first field of the message.
unsigned km_kmip_request_guess_version(km_span start) {
    enum { OFFSET = 2 * KM_TTLV_HEADER_BYTES, BYTES = 5 * KM_TTLV_HEADER_BYTES };
    KM_AUTO(km_arena) arena = {0};
    km_ttlv *field = NULL;
    unsigned version = 0;
    bool is_served = start.len >= OFFSET + BYTES &&
                     km_ttlv_decode((km_span){start.data + OFFSET, BYTES}, &arena, &field).code == KM_OK &&
                     km_kmip_version_read(field, &version).code == KM_OK;
    return is_served ? version : KM_KMIP_1_0;
}
