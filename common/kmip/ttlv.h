// KMIP's encoding, TTLV: tag, type, length, value. A message is a tree of items in an arena.
#pragma once

#include "common/base/buffer.h"
#include "common/kmip/names.h"

enum {
    KM_TTLV_HEADER_BYTES = 8,
    KM_TTLV_MAX_DEPTH = 16,
    KM_TTLV_MAX_ITEMS = 8192, // In a message that is decoded.
};

typedef enum {
    KM_TTLV_STRUCTURE = 1,
    KM_TTLV_INTEGER,
    KM_TTLV_LONG_INTEGER,
    KM_TTLV_BIG_INTEGER,
    KM_TTLV_ENUMERATION,
    KM_TTLV_BOOLEAN,
    KM_TTLV_TEXT,
    KM_TTLV_BYTES,
    KM_TTLV_TIME,
    KM_TTLV_INTERVAL,
    KM_TTLV_TIME_MICROSECONDS,
} km_ttlv_type;

typedef struct km_ttlv km_ttlv;
struct km_ttlv {
    uint32_t tag;
    km_ttlv_type type;
    km_ttlv *next; // The next field of the same structure.
    union {
        struct {
            km_ttlv *first, *last; // A structure's fields.
        };
        km_span bytes;  // Borrowed: text, bytes or a big integer. Text is UTF-8 without a NUL.
        int64_t number; // Any other type.
    };
};

static inline bool km_ttlv_type_has_bytes(km_ttlv_type type) {
    return type == KM_TTLV_TEXT || type == KM_TTLV_BYTES || type == KM_TTLV_BIG_INTEGER;
}

// The name that KMIP's JSON gives the type, such as "TextString".
const char *km_ttlv_type_name(km_ttlv_type type);

// Building. Each appends a field to `parent`, which may be NULL, and returns the field.

km_ttlv *km_ttlv_add_structure(km_arena *arena, km_ttlv *parent, uint32_t tag);
km_ttlv *km_ttlv_add_number(km_arena *arena, km_ttlv *parent, uint32_t tag, km_ttlv_type type, int64_t number);
km_ttlv *km_ttlv_add_span(km_arena *arena, km_ttlv *parent, uint32_t tag, km_ttlv_type type, km_span bytes);
// Appends an item that is in no structure yet.
void km_ttlv_append(km_ttlv *parent, km_ttlv *field);

static inline km_ttlv *km_ttlv_add_integer(km_arena *arena, km_ttlv *parent, uint32_t tag, int32_t number) {
    return km_ttlv_add_number(arena, parent, tag, KM_TTLV_INTEGER, number);
}
static inline km_ttlv *km_ttlv_add_enumeration(km_arena *arena, km_ttlv *parent, uint32_t tag, uint32_t value) {
    return km_ttlv_add_number(arena, parent, tag, KM_TTLV_ENUMERATION, value);
}
static inline km_ttlv *km_ttlv_add_text(km_arena *arena, km_ttlv *parent, uint32_t tag, const char *text) {
    return km_ttlv_add_span(arena, parent, tag, KM_TTLV_TEXT, km_span_of(text));
}
static inline km_ttlv *km_ttlv_add_bytes(km_arena *arena, km_ttlv *parent, uint32_t tag, km_span bytes) {
    return km_ttlv_add_span(arena, parent, tag, KM_TTLV_BYTES, bytes);
}

// Reading. `parent` is a structure or NULL.

// The first field with that tag, of any type, or NULL.
const km_ttlv *km_ttlv_find(const km_ttlv *parent, uint32_t tag);
// A field that may be missing, which leaves *out NULL. One of another type, or a second one, gives KM_INVALID.
KM_RESULT km_ttlv_optional(const km_ttlv *parent, uint32_t tag, km_ttlv_type type, const km_ttlv **out);
KM_RESULT km_ttlv_required(const km_ttlv *parent, uint32_t tag, km_ttlv_type type, const km_ttlv **out);
KM_RESULT km_ttlv_check_type(const km_ttlv *item, km_ttlv_type type);
// Refuses a field whose tag is not in the list, which ends with 0. No parameter is ever ignored by accident.
KM_RESULT km_ttlv_check_tags(const km_ttlv *parent, const uint32_t *tags);
#define KM_TAGS(...) ((const uint32_t[]){__VA_ARGS__, 0})
