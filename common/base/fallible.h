// Allocation that fails with a status, for code that libkeymill runs: it must not end its host's process.
#pragma once

#include "common/base/buffer.h"

// How a failure begins that lies with this process. A km_status is public, and has no field that could say so.
#define KM_LOCAL_FAILURE "this process cannot do that now: "
#define KM_OUT_OF_MEMORY km_fail(KM_BUSY, KM_LOCAL_FAILURE "out of memory")

// Tells that failure, and a panic that was caught, from the KM_BUSY of an overloaded cluster.
static inline bool km_is_out_of_memory(const km_status *status) {
    return status->code == KM_BUSY && km_span_starts_with(km_span_of(status->message), KM_LOCAL_FAILURE);
}

// Makes room for `more` bytes, so that appending up to that many allocates nothing.
bool km_buffer_try_grow(km_buffer *buffer, size_t more);
static inline __attribute__((warn_unused_result)) bool km_buffer_try_reserve(km_buffer *buffer, size_t more) {
    return (buffer->data && more <= buffer->capacity - buffer->len) || km_buffer_try_grow(buffer, more);
}

// As km_secret_copy.
KM_RESULT km_secret_try_copy(km_span bytes, km_secret *out);
// As km_text_copy, but NULL stays NULL.
KM_RESULT km_text_try_copy(const char *text, char **out);
