// The frames of calls.proto, read and written without copies. Batch and stream messages are frames with only field 1.
#pragma once

#include "common/base/buffer.h"

typedef struct {
    uint64_t id;
    uint32_t method;
    uint32_t timeout_ms;
    km_span idempotency_id;
    const uint8_t *key_id; // KM_ID_BYTES bytes, or NULL.
    km_span request;
} km_frame_call;

typedef struct {
    uint64_t id;
    km_code code;
    km_span message;
    uint32_t method; // With the response, only on success.
    km_span response;
} km_frame_result;

typedef struct {
    size_t call_count;
    uint32_t protocol;
    km_span token;
    km_span namespace;
    uint64_t replies_seen;
    bool ping;
} km_request_frame;

typedef struct {
    bool draining;
    km_span fault;
} km_reply_frame;

// Both read a frame's own fields, and check that it splits into items.
KM_RESULT km_request_frame_decode(km_span frame, km_request_frame *out);
KM_RESULT km_reply_frame_decode(km_span frame, km_reply_frame *out);
// Takes the next encoded call or result from a frame. False when there is no more.
bool km_frame_next(km_span *frame, km_span *item);
// On failure out->id is still set if it could be read, so that the call can be answered.
KM_RESULT km_frame_call_decode(km_span item, km_frame_call *out);
KM_RESULT km_frame_result_decode(km_span item, km_frame_result *out);

// A frame is what these append, in any order.
void km_request_frame_put(km_buffer *frame, const km_request_frame *fields);
void km_reply_frame_put(km_buffer *frame, const km_reply_frame *fields);
void km_frame_put_call(km_buffer *frame, const km_frame_call *call);
void km_frame_put_result(km_buffer *frame, const km_frame_result *result);

// A status from a code and message that came over a link.
KM_RESULT km_status_from_wire(uint64_t code, km_span message);
