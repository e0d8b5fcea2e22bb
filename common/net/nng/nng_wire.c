#include "common/net/nng/nng_wire.h"

#include <endian.h>

#include "common/base/limits.h"

enum { ID_BYTES = 4, LAST_ID_BIT = 0x80, UNIX_MESSAGE_TYPE = 1 };

#define GREETING(role) \
    { 0, 'S', 'P', 0, 0, (uint8_t)(role), 0, 0 }

void km_nng_put_greeting(km_buffer *out, km_nng_role own) {
    const uint8_t greeting[KM_NNG_GREETING_BYTES] = GREETING(own);
    km_buffer_append(out, KM_SPAN(greeting));
}

km_status km_nng_check_greeting(km_span greeting, km_nng_role expected) {
    const uint8_t wanted[KM_NNG_GREETING_BYTES] = GREETING(expected);
    if (!km_span_equal(greeting, KM_SPAN(wanted)))
        return km_fail(KM_INVALID, "the peer does not speak nng's request and reply protocol");
    return KM_SUCCESS;
}

void km_nng_put_head(km_buffer *out, bool on_unix_socket, km_span backtrace, size_t frame_bytes) {
    if (on_unix_socket)
        km_buffer_append_byte(out, UNIX_MESSAGE_TYPE);
    km_buffer_append_u32(out, 0); // The length has 64 bits.
    km_buffer_append_u32(out, (uint32_t)(backtrace.len + frame_bytes));
    km_buffer_append(out, backtrace);
}

void km_nng_set_length(km_buffer *out, size_t head_offset, bool on_unix_socket) {
    size_t message_offset = head_offset + km_nng_prefix_bytes(on_unix_socket);
    uint64_t length = htobe64(out->len - message_offset);
    memcpy(out->data + message_offset - sizeof length, &length, sizeof length);
}

km_status km_nng_read_prefix(km_span prefix, bool on_unix_socket, size_t *message_bytes) {
    if (on_unix_socket) {
        km_span type;
        KM_TRY(km_span_take(&prefix, 1, "message's type", &type));
        if (type.data[0] != UNIX_MESSAGE_TYPE)
            return km_fail(KM_INVALID, "an nng message has the unknown type %u", type.data[0]);
    }

    uint32_t high = 0, low = 0;
    KM_TRY(km_span_take_u32(&prefix, "message's length", &high));
    KM_TRY(km_span_take_u32(&prefix, "message's length", &low));
    if (high != 0 || low > KM_MAX_FRAME_BYTES + KM_NNG_MAX_BACKTRACE_BYTES)
        return km_fail(KM_INVALID, "a frame is over the limit of %d bytes", KM_MAX_FRAME_BYTES);
    *message_bytes = low;
    return KM_SUCCESS;
}

km_status km_nng_split_message(km_span message, km_span *backtrace, km_span *frame) {
    km_span rest = message, id;
    do {
        if (message.len - rest.len == KM_NNG_MAX_BACKTRACE_BYTES)
            return km_fail(KM_INVALID, "an nng message has come over more than %d hops",
                           KM_NNG_MAX_BACKTRACE_BYTES / ID_BYTES);
        KM_TRY(km_span_take(&rest, ID_BYTES, "request's id", &id));
    } while (!(id.data[0] & LAST_ID_BIT));

    if (rest.len > KM_MAX_FRAME_BYTES)
        return km_fail(KM_INVALID, "a frame is over the limit of %d bytes", KM_MAX_FRAME_BYTES);
    *backtrace = (km_span){message.data, message.len - rest.len};
    *frame = rest;
    return KM_SUCCESS;
}
