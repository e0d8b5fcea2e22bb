#include "client/lib/reply_stream.h"

#include "common/base/fallible.h"
#include "common/net/nng/nng_wire.h"

#define READ_BYTES KM_KIB(64)
#define KEPT_BYTES KM_MIB(2)

size_t km_reply_stream_make_room(km_reply_stream *stream) {
    km_buffer *bytes = &stream->bytes;
    size_t wanted = stream->awaited > bytes->len ? stream->awaited - bytes->len : READ_BYTES;
    return km_buffer_try_reserve(bytes, wanted) ? bytes->capacity - bytes->len : 0;
}

static km_span unread(const km_reply_stream *stream) {
    return km_span_from(km_buffer_span(&stream->bytes), stream->taken);
}

static KM_RESULT take_greeting(km_reply_stream *stream) {
    km_span rest = unread(stream);
    if (rest.len < KM_NNG_GREETING_BYTES)
        return KM_SUCCESS;
    KM_TRY(km_nng_check_greeting((km_span){rest.data, KM_NNG_GREETING_BYTES}, KM_NNG_REPLIER));
    stream->taken += KM_NNG_GREETING_BYTES;
    stream->greeted = true;
    return KM_SUCCESS;
}

static KM_RESULT take_message(km_reply_stream *stream, km_span *frame, bool *found) {
    km_span rest = unread(stream), backtrace;
    size_t prefix_bytes = km_nng_prefix_bytes(stream->on_unix_socket), message_bytes = 0;
    stream->awaited = 0;
    if (rest.len < prefix_bytes)
        return KM_SUCCESS;
    KM_TRY(km_nng_read_prefix((km_span){rest.data, prefix_bytes}, stream->on_unix_socket, &message_bytes));
    if (rest.len - prefix_bytes < message_bytes) {
        stream->awaited = prefix_bytes + message_bytes;
        return KM_SUCCESS;
    }

    KM_TRY(km_nng_split_message((km_span){rest.data + prefix_bytes, message_bytes}, &backtrace, frame));
    stream->taken += prefix_bytes + message_bytes;
    *found = true;
    return KM_SUCCESS;
}

km_status km_reply_stream_next(km_reply_stream *stream, km_span *frame, bool *found) {
    *found = false;
    if (!stream->greeted)
        KM_TRY(take_greeting(stream));
    if (stream->greeted)
        KM_TRY(take_message(stream, frame, found));
    if (*found)
        return KM_SUCCESS;

    km_buffer_consume(&stream->bytes, stream->taken);
    stream->taken = 0;
    if (stream->bytes.len == 0)
        km_buffer_clear(&stream->bytes, KEPT_BYTES);
    return KM_SUCCESS;
}

void km_reply_stream_free(km_reply_stream *stream) {
    km_buffer_free(&stream->bytes);
    *stream = (km_reply_stream){0};
}
