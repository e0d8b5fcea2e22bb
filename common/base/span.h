// Borrowed bytes. Parsers advance through km_span_take, so that the bounds check is written only once.
#pragma once

#include <string.h>

#include "common/base/status.h"

// The span of an array.
#define KM_SPAN(array) ((km_span){(const uint8_t *)(array), sizeof(array)})
// The two arguments of "%.*s", for at most 128 bytes of a span.
#define KM_SHOW(span) (int)KM_MIN((span).len, 128), (span).len ? (const char *)(span).data : ""

// The span of a C string, without its NUL. NULL is empty.
static inline km_span km_span_of(const char *text) {
    return (km_span){(const uint8_t *)text, text ? strlen(text) : 0};
}

// Not for secrets: compare those with CRYPTO_memcmp.
static inline bool km_span_equal(km_span a, km_span b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool km_span_is(km_span span, const char *text) {
    return km_span_equal(span, km_span_of(text));
}

static inline bool km_span_starts_with(km_span span, const char *prefix) {
    size_t len = strlen(prefix);
    return span.len >= len && km_span_is((km_span){span.data, len}, prefix);
}

// What follows the first `offset` bytes; empty if there are no more.
static inline km_span km_span_from(km_span span, size_t offset) {
    return offset < span.len ? (km_span){span.data + offset, span.len - offset} : (km_span){0};
}

// Moves the first len bytes of *in to *out. `what` names them in the error.
KM_RESULT km_span_take(km_span *in, size_t len, const char *what, km_span *out);
// Takes a big-endian number.
KM_RESULT km_span_take_u32(km_span *in, const char *what, uint32_t *out);
// Takes what comes before the next separator, or all that is left, and drops the separator.
km_span km_span_split(km_span *in, char separator);
// Drops white space at both ends.
km_span km_span_trim(km_span text);
// Reads decimal digits and nothing else. False if there are none, or if they overflow.
bool km_span_to_u64(km_span digits, uint64_t *out);
// Copies text and a NUL. False, with `out` empty, if it does not fit or holds a NUL.
bool km_span_to_text(km_span text, char *out, size_t size);
