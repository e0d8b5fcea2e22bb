// Request and reply frames, down to each request. A data request that is taken must survive being written again.
#include <stdlib.h>

#include "common/formats/protobuf.h"
#include "common/protocol/data_message.h"
#include "common/protocol/frame.h"

static void decode_data_request(const km_frame_call *call) {
    km_data_request first, second;
    if (km_data_request_decode(call->method, call->request, &first).code != KM_OK)
        return;
    KM_AUTO(km_buffer) again = {0};
    km_data_request_encode(&first, &again);
    if (km_data_request_decode(call->method, km_buffer_span(&again), &second).code != KM_OK ||
        !km_span_equal(first.key, second.key) || !km_span_equal(first.input, second.input))
        abort();
}

static void decode_call(km_span item) {
    km_frame_call call;
    const km_method *method = km_frame_call_decode(item, &call).code == KM_OK ? km_method_by_id(call.method) : NULL;
    if (!method)
        return;
    decode_data_request(&call);
    KM_AUTO(km_arena) arena = {0};
    void *request = NULL;
    if (km_unpack_strict(method->request, call.request, &arena, &request).code == KM_OK &&
        !protobuf_c_message_check(request))
        abort();
}

static void decode_result(km_span item) {
    km_frame_result result;
    km_data_response response;
    if (km_frame_result_decode(item, &result).code == KM_OK &&
        km_data_response_decode(result.response, &response).code == KM_OK && response.output.len > item.len)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span frame = {data, size}, item;
    km_request_frame request;
    km_reply_frame reply;
    bool is_request = km_request_frame_decode(frame, &request).code == KM_OK;
    bool is_reply = km_reply_frame_decode(frame, &reply).code == KM_OK;
    size_t count = 0;
    for (; km_frame_next(&frame, &item); count++) {
        decode_call(item);
        if (is_reply)
            decode_result(item);
    }
    // The nng front sizes its slots by the count.
    if (is_request && count != request.call_count)
        abort();
    return 0;
}
