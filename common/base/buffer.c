#include "common/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 256 };
#define CEILING_BYTES KM_MIB(1024)

void km_buffer_grow(km_buffer *buffer, size_t more) {
    if (more > CEILING_BYTES - buffer->len)
        km_panic("a buffer passed 1 GiB");
    size_t len = buffer->len;
    size_t capacity = KM_MAX(len + more + FIRST_CAPACITY, buffer->capacity * 2);

    // realloc would leave the old bytes behind without wiping them.
    uint8_t *data = malloc(capacity);
    if (!data)
        km_panic("out of memory");
    if (buffer->data)
        memcpy(data, buffer->data, len);
    km_buffer_free(buffer);
    *buffer = (km_buffer){.data = data, .len = len, .capacity = capacity};
}

void km_buffer_append_u32(km_buffer *buffer, uint32_t value) {
    const uint8_t bytes[] = {(uint8_t)(value >> 24), (uint8_t)(value >> 16), (uint8_t)(value >> 8), (uint8_t)value};
    km_buffer_append(buffer, KM_SPAN(bytes));
}

void km_buffer_append_sized(km_buffer *buffer, km_span bytes) {
    km_buffer_append_u32(buffer, (uint32_t)bytes.len);
    km_buffer_append(buffer, bytes);
}

void km_buffer_printf(km_buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len <= 0)
        return;
    va_start(args, format);
    vsnprintf((char *)km_buffer_reserve(buffer, (size_t)len + 1), (size_t)len + 1, format, args);
    va_end(args);
    buffer->len += (size_t)len;
}

const char *km_buffer_text(km_buffer *buffer) {
    *km_buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer->data;
}

void km_buffer_truncate(km_buffer *buffer, size_t len) {
    if (len < buffer->len) {
        km_wipe(buffer->data + len, buffer->len - len);
        buffer->len = len;
    }
}

void km_buffer_consume(km_buffer *buffer, size_t len) {
    km_span rest = km_span_from(km_buffer_span(buffer), len);
    if (len > 0 && rest.len > 0)
        memmove(buffer->data, rest.data, rest.len);
    km_buffer_truncate(buffer, rest.len);
}

void km_buffer_free(km_buffer *buffer) {
    km_buffer_truncate(buffer, 0);
    free(buffer->data);
    *buffer = (km_buffer){0};
}
