#include "common/formats/json_plain.h"

#include <endian.h>

// The size of vector that SSE2 and NEON share.
enum { VECTOR_BYTES = 16, STRIDE_BYTES = 4 * VECTOR_BYTES };
typedef uint8_t u8_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t i8_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64_vector __attribute__((vector_size(VECTOR_BYTES)));

// All ones for each character that is plain. Adding one makes DEL negative, like all that follows it.
static inline u64_vector mark_plain(const uint8_t *text) {
    u8_vector chars;
    memcpy(&chars, text, sizeof chars);
    return (u64_vector)((i8_vector)(chars + 1) > ' ') & ~(u64_vector)((chars == '"') | (chars == '\\'));
}

static inline bool all_marked(u64_vector marks) {
    return (marks[0] & marks[1]) == UINT64_MAX;
}

static inline size_t first_unmarked(u64_vector marks) {
    if (marks[0] != UINT64_MAX)
        return (size_t)__builtin_ctzll(le64toh(~marks[0])) / 8;
    return 8 + (size_t)__builtin_ctzll(le64toh(~marks[1])) / 8;
}

static inline bool is_plain_stride(const uint8_t *text) {
    return all_marked(mark_plain(text) & mark_plain(text + 16) & mark_plain(text + 32) & mark_plain(text + 48));
}

static inline bool is_plain(uint8_t c) {
    return ((uint8_t)(c - ' ') <= '~' - ' ') & (c != '"') & (c != '\\');
}

size_t km_json_plain_len(km_span text) {
    size_t at = 0;
    if (text.len < VECTOR_BYTES) {
        while (at < text.len && is_plain(text.data[at]))
            at++;
        return at;
    }

    // Most strings end within their first vector, so that one goes before the strides.
    if (all_marked(mark_plain(text.data))) {
        at = VECTOR_BYTES;
        while (text.len - at >= STRIDE_BYTES && is_plain_stride(text.data + at))
            at += STRIDE_BYTES;
    }
    for (; at < text.len; at += VECTOR_BYTES) {
        at = KM_MIN(at, text.len - VECTOR_BYTES); // The last vector overlaps the one before it.
        u64_vector marks = mark_plain(text.data + at);
        if (!all_marked(marks))
            return at + first_unmarked(marks);
    }
    return text.len;
}
