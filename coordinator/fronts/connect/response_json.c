#include "coordinator/fronts/connect/response_json.h"

#include "common/formats/json.h"
#include "common/formats/message_json.h"
#include "common/protocol/frame.h"
#include "common/protocol/method.h"

km_status km_response_to_json(const ProtobufCMessageDescriptor *type, km_span encoded, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    void *message = NULL;
    if (km_unpack(type, encoded, &arena, &message).code != KM_OK)
        return km_fail(KM_INTERNAL, "the %s cannot be written as JSON; ask for less, or use application/proto",
                       type->name);
    km_message_to_canonical_json(message, out);
    return KM_SUCCESS;
}

static void put_dropped(uint64_t id, size_t max_bytes, km_buffer *out) {
    km_status why = km_fail(KM_OUT_OF_RANGE,
                            "the batch's results are over the limit of %zu bytes of JSON, and this call was dropped; "
                            "send fewer calls",
                            max_bytes);
    Pb__Result result = PB__RESULT__INIT;
    result.id = id;
    result.code = (Pb__Code)why.code;
    result.message = why.message;
    km_message_to_canonical_json(&result, out);
}

// Results are decoded one at a time, since together they could take several times their encoded size.
km_status km_batch_response_to_json(km_span encoded, size_t max_bytes, km_buffer *out) {
    if (encoded.len == 0)
        return km_response_to_json(&pb__batch_response__descriptor, encoded, out);

    km_json_begin_object(out, NULL);
    km_json_begin_array(out, "results");
    for (km_span item; km_frame_next(&encoded, &item);) {
        km_frame_result result;
        KM_TRY(km_frame_result_decode(item, &result));
        const km_method *succeeded = km_method_by_id(result.method);
        if (out->len >= max_bytes && succeeded && succeeded->kind != KM_KIND_CHANGE)
            put_dropped(result.id, max_bytes, out);
        else
            KM_TRY(km_response_to_json(&pb__result__descriptor, item, out));
    }
    km_json_end_array(out);
    km_json_end_object(out);
    return KM_SUCCESS;
}
