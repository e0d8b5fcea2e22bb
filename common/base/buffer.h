// A growable byte buffer, which is wiped when it is moved or freed. Start with {0}. Callers bound what they append.
#pragma once

#include "common/base/memory.h"

typedef struct {
    uint8_t *data;
    size_t len;
    size_t capacity;
} km_buffer;

void km_buffer_grow(km_buffer *buffer, size_t more);

// Room for `more` bytes at the end. Write there, then add to len; wipe what you wrote but did not add.
static inline __attribute__((returns_nonnull)) uint8_t *km_buffer_reserve(km_buffer *buffer, size_t more) {
    if (__builtin_expect(!buffer->data || more > buffer->capacity - buffer->len, 0))
        km_buffer_grow(buffer, more);
    return buffer->data + buffer->len;
}

static inline void km_buffer_append(km_buffer *buffer, km_span bytes) {
    if (bytes.len > 0) {
        memcpy(km_buffer_reserve(buffer, bytes.len), bytes.data, bytes.len);
        buffer->len += bytes.len;
    }
}

static inline void km_buffer_append_text(km_buffer *buffer, const char *text) {
    km_buffer_append(buffer, km_span_of(text));
}

static inline void km_buffer_append_byte(km_buffer *buffer, uint8_t byte) {
    *km_buffer_reserve(buffer, 1) = byte;
    buffer->len++;
}

static inline km_span km_buffer_span(const km_buffer *buffer) {
    return (km_span){buffer->data, buffer->len};
}

// Big-endian.
void km_buffer_append_u32(km_buffer *buffer, uint32_t value);
// Appends the length as km_buffer_append_u32 does, then the bytes. Fields that get authenticated are encoded this way.
void km_buffer_append_sized(km_buffer *buffer, km_span bytes);
void km_buffer_printf(km_buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
// The contents as a C string, valid until the next change.
const char *km_buffer_text(km_buffer *buffer) __attribute__((returns_nonnull));
// Wipes and drops everything after the first len bytes, and keeps the memory.
void km_buffer_truncate(km_buffer *buffer, size_t len);
// Wipes and drops the first len bytes.
void km_buffer_consume(km_buffer *buffer, size_t len);
void km_buffer_free(km_buffer *buffer);

// Wipes and empties it for its next use, and keeps the memory unless that is over max_kept_bytes.
static inline void km_buffer_clear(km_buffer *buffer, size_t max_kept_bytes) {
    if (buffer->capacity > max_kept_bytes)
        km_buffer_free(buffer);
    else
        km_buffer_truncate(buffer, 0);
}
