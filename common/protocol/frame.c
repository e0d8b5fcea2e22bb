#include "common/protocol/frame.h"

#include "common/base/limits.h"
#include "common/formats/wire.h"
#include "common/protocol/operation.h"

enum { ITEM = 1 };
enum { REQUEST_PROTOCOL = 2, REQUEST_TOKEN, REQUEST_NAMESPACE, REQUEST_REPLIES_SEEN, REQUEST_PING };
enum { REPLY_DRAINING = 2, REPLY_FAULT };
enum { CALL_ID = 1, CALL_TIMEOUT, CALL_IDEMPOTENCY, CALL_KEY_ID };
enum { RESULT_ID = 1, RESULT_CODE, RESULT_MESSAGE };

static KM_RESULT broken(const char *what) {
    return km_fail(KM_INVALID, "broken frame: the %s is not well-formed protobuf", what);
}

static km_code code_from_wire(uint64_t code) {
    return code <= KM_UNAUTHENTICATED ? (km_code)code : KM_UNKNOWN;
}

km_status km_request_frame_decode(km_span frame, km_request_frame *out) {
    *out = (km_request_frame){0};
    for (km_field field; frame.len > 0;) {
        if (!km_wire_take(&frame, &field))
            return broken("request frame");
        if (field.number == ITEM && field.has_bytes)
            out->call_count++;
        else if (field.number == REQUEST_PROTOCOL)
            out->protocol = (uint32_t)KM_MIN(field.value, UINT32_MAX);
        else if (field.number == REQUEST_TOKEN)
            out->token = field.bytes;
        else if (field.number == REQUEST_NAMESPACE)
            out->namespace = field.bytes;
        else if (field.number == REQUEST_REPLIES_SEEN)
            out->replies_seen = field.value;
        else if (field.number == REQUEST_PING)
            out->ping = field.value != 0;
        else
            return km_fail(KM_INVALID, "broken frame: a request frame has no such field as %u", field.number);
    }
    if (out->call_count > KM_MAX_FRAME_CALLS)
        return km_fail(KM_INVALID, "%zu calls in one message are over the limit of %d", out->call_count,
                       KM_MAX_FRAME_CALLS);
    return KM_SUCCESS;
}

km_status km_reply_frame_decode(km_span frame, km_reply_frame *out) {
    *out = (km_reply_frame){0};
    for (km_field field; frame.len > 0;) {
        if (!km_wire_take(&frame, &field))
            return broken("reply frame");
        if (field.number == REPLY_DRAINING)
            out->draining = field.value != 0;
        else if (field.number == REPLY_FAULT)
            out->fault = field.bytes;
    }
    return KM_SUCCESS;
}

bool km_frame_next(km_span *frame, km_span *item) {
    for (km_field field; km_wire_take(frame, &field);)
        if (field.number == ITEM && field.has_bytes) {
            *item = field.bytes;
            return true;
        }
    return false;
}

km_status km_frame_call_decode(km_span item, km_frame_call *out) {
    *out = (km_frame_call){0};
    uint32_t stray = 0;
    for (km_field field; item.len > 0;) {
        if (!km_wire_take(&item, &field))
            return broken("call");
        if (field.number == CALL_ID) {
            out->id = field.value;
        } else if (field.number == CALL_TIMEOUT) {
            out->timeout_ms = (uint32_t)KM_MIN(field.value, KM_MAX_TIMEOUT_MS);
        } else if (field.number == CALL_IDEMPOTENCY) {
            out->idempotency_id = field.bytes;
        } else if (field.number >= KM_FIRST_METHOD_ID && field.has_bytes && out->method == 0) {
            out->method = field.number;
            out->request = field.bytes;
        } else if (field.number == CALL_KEY_ID && field.has_bytes &&
                   (field.bytes.len == 0 || field.bytes.len == KM_ID_BYTES)) {
            out->key_id = field.bytes.len > 0 ? field.bytes.data : NULL;
        } else {
            stray = field.number;
        }
    }
    if (stray == CALL_KEY_ID)
        return km_fail(KM_INVALID, "a call's key_id has %d bytes: the key's id, and not its hex digits", KM_ID_BYTES);
    if (stray)
        return km_fail(KM_INVALID, "a call holds one request, and field %u is not part of it", stray);
    return out->method ? KM_SUCCESS : km_fail(KM_INVALID, "the call holds no request");
}

km_status km_frame_result_decode(km_span item, km_frame_result *out) {
    *out = (km_frame_result){0};
    for (km_field field; item.len > 0;) {
        if (!km_wire_take(&item, &field))
            return broken("result");
        if (field.number == RESULT_ID) {
            out->id = field.value;
        } else if (field.number == RESULT_CODE) {
            out->code = code_from_wire(field.value);
        } else if (field.number == RESULT_MESSAGE) {
            out->message = field.bytes;
        } else if (field.number >= KM_FIRST_METHOD_ID) {
            out->method = field.number;
            out->response = field.bytes;
        }
    }
    return KM_SUCCESS;
}

void km_request_frame_put(km_buffer *frame, const km_request_frame *fields) {
    km_wire_put_number(frame, REQUEST_PROTOCOL, fields->protocol);
    if (fields->token.len > 0)
        km_wire_put_bytes(frame, REQUEST_TOKEN, fields->token);
    if (fields->namespace.len > 0)
        km_wire_put_bytes(frame, REQUEST_NAMESPACE, fields->namespace);
    km_wire_put_number(frame, REQUEST_REPLIES_SEEN, fields->replies_seen);
    km_wire_put_number(frame, REQUEST_PING, fields->ping);
}

void km_reply_frame_put(km_buffer *frame, const km_reply_frame *fields) {
    km_wire_put_number(frame, REPLY_DRAINING, fields->draining);
    if (fields->fault.len > 0)
        km_wire_put_bytes(frame, REPLY_FAULT, fields->fault);
}

void km_frame_put_call(km_buffer *frame, const km_frame_call *call) {
    size_t opened = km_wire_open(frame, ITEM);
    km_wire_put_number(frame, CALL_ID, call->id);
    km_wire_put_number(frame, CALL_TIMEOUT, call->timeout_ms);
    if (call->idempotency_id.len > 0)
        km_wire_put_bytes(frame, CALL_IDEMPOTENCY, call->idempotency_id);
    if (call->key_id)
        km_wire_put_bytes(frame, CALL_KEY_ID, (km_span){call->key_id, KM_ID_BYTES});
    km_wire_put_bytes(frame, call->method, call->request);
    km_wire_close(frame, opened);
}

void km_frame_put_result(km_buffer *frame, const km_frame_result *result) {
    size_t opened = km_wire_open(frame, ITEM);
    km_wire_put_number(frame, RESULT_ID, result->id);
    if (result->code == KM_OK) {
        km_wire_put_bytes(frame, result->method, result->response);
    } else {
        km_wire_put_number(frame, RESULT_CODE, result->code);
        km_wire_put_bytes(frame, RESULT_MESSAGE, result->message);
    }
    km_wire_close(frame, opened);
}

km_status km_status_from_wire(uint64_t code, km_span message) {
    if (code == KM_OK)
        return KM_SUCCESS;
    const char *text = message.len ? (const char *)message.data : "";
    return km_fail(code_from_wire(code), "%.*s", (int)KM_MIN(message.len, sizeof(km_status)), text);
}
