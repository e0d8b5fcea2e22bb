// Splits the bytes that a coordinator sends into its greeting and its reply frames. It does no I/O.
#pragma once

#include "common/base/buffer.h"

// Start with {0}, apart from the first field.
typedef struct {
    bool on_unix_socket;
    bool greeted;
    km_buffer bytes;
    size_t taken;   // How many of them have been handed out.
    size_t awaited; // How many there will be when the message that has begun is whole, or 0.
} km_reply_stream;

// Makes room at the end of `bytes`. Read into it, and add to its length. Returns how much there is, or 0 without
// memory.
size_t km_reply_stream_make_room(km_reply_stream *stream);
// Takes the next whole frame, which is valid until the stream is used again. Without one it sets *found to false, and
// wipes the frames that were taken.
KM_RESULT km_reply_stream_next(km_reply_stream *stream, km_span *frame, bool *found);
void km_reply_stream_free(km_reply_stream *stream);
