// What a coordinator sends to libkeymill. The first byte chooses the kind of socket and the size of the pieces in which
// the rest arrives. The frames must be the same as when it all arrives at once.
#include <stdlib.h>

#include "client/lib/reply_stream.h"
#include "common/base/limits.h"

// Appends each frame with its length. Returns whether the stream was well-formed.
static bool read_frames(km_span input, bool on_unix_socket, size_t piece_bytes, km_buffer *frames) {
    KM_AUTO(km_reply_stream) stream = {.on_unix_socket = on_unix_socket};
    while (input.len > 0) {
        size_t room = km_reply_stream_make_room(&stream);
        size_t len = KM_MIN(KM_MIN(room, piece_bytes), input.len);
        if (room == 0 || stream.bytes.capacity > 3 * (size_t)KM_MAX_FRAME_BYTES)
            abort();
        memcpy(stream.bytes.data + stream.bytes.len, input.data, len);
        stream.bytes.len += len;
        input = km_span_from(input, len);

        for (bool found = true; found;) {
            km_span frame;
            if (km_reply_stream_next(&stream, &frame, &found).code != KM_OK)
                return false;
            if (found)
                km_buffer_append_sized(frames, frame);
        }
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    km_span input = km_span_from((km_span){data, size}, 1);
    bool on_unix_socket = data[0] & 1;
    KM_AUTO(km_buffer) at_once = {0}, in_pieces = {0};
    if (read_frames(input, on_unix_socket, SIZE_MAX, &at_once) !=
            read_frames(input, on_unix_socket, 1 + (size_t)data[0] / 2, &in_pieces) ||
        !km_span_equal(km_buffer_span(&at_once), km_buffer_span(&in_pieces)))
        abort();
    return 0;
}
