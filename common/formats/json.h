// Reading JSON into a tree, and writing it to a buffer.
#pragma once

#include "common/base/arena.h"
#include "common/formats/encoding.h"

enum { KM_JSON_MAX_DEPTH = 32, KM_JSON_MAX_VALUES = 200000, KM_JSON_MAX_BYTES = 64 << 20 };

typedef enum { KM_JSON_NULL, KM_JSON_BOOL, KM_JSON_NUMBER, KM_JSON_STRING, KM_JSON_ARRAY, KM_JSON_OBJECT } km_json_kind;

// Both spans have a NUL after them, except in a tree that borrows. A string may also hold NULs and malformed UTF-8: see
// km_utf8_valid.
typedef struct km_json km_json;
struct km_json {
    km_json_kind kind;
    uint32_t count; // Of items or members.
    km_span name;   // Of a member.
    km_span text;   // A string without its escapes, a number as it was written, "true" or "false".
    km_json *first; // Item or member.
    km_json *next;
};

// The tree lives in the arena, and borrows nothing. `what` names the text in an error, which never quotes it.
KM_RESULT km_json_parse(km_span text, const char *what, km_arena *arena, const km_json **out);
// The same without copies: names and strings may point into the text, and then have their closing quote after them.
KM_RESULT km_json_parse_borrowing(km_span text, const char *what, km_arena *arena, const km_json **out);
// Whether valid JSON has the first escape of a surrogate pair without the second. The parser turns that into another
// character, so that different strings read alike. A second half alone becomes malformed UTF-8.
bool km_json_has_unfinished_pair(km_span text);

// All of these take NULL, so that look-ups can be chained.
#define KM_JSON_EACH(item, parent) for (const km_json *(item) = km_json_first(parent); (item); (item) = (item)->next)
static inline const km_json *km_json_first(const km_json *parent) {
    return parent ? parent->first : NULL;
}
static inline bool km_json_is(const km_json *value, km_json_kind kind) {
    return value && value->kind == kind;
}
// Empty unless it is a string.
static inline km_span km_json_string(const km_json *value) {
    return km_json_is(value, KM_JSON_STRING) ? value->text : (km_span){0};
}
static inline bool km_json_true(const km_json *value) {
    return km_json_is(value, KM_JSON_BOOL) && value->text.data[0] == 't';
}
// The last member of that name, or NULL.
const km_json *km_json_get(const km_json *object, const char *name);
// False unless it is a whole number that fits.
bool km_json_to_i64(const km_json *value, int64_t *out);

// Each of these appends one value: a member of an object, or with a NULL name an item or a whole document. It adds the
// comma that the buffer's last byte calls for, so a document starts in an empty buffer or after a newline.
void km_json_begin_object(km_buffer *out, const char *name);
void km_json_end_object(km_buffer *out);
void km_json_begin_array(km_buffer *out, const char *name);
void km_json_end_array(km_buffer *out);
// Control characters (see km_is_control_character) are escaped. Bytes that are not UTF-8 become U+FFFD.
void km_json_put_string(km_buffer *out, const char *name, km_span text);
void km_json_put_text(km_buffer *out, const char *name, const char *text);
void km_json_put_base64(km_buffer *out, const char *name, km_span bytes);
void km_json_put_hex(km_buffer *out, const char *name, km_span bytes);
void km_json_put_int(km_buffer *out, const char *name, int64_t value);
void km_json_put_uint(km_buffer *out, const char *name, uint64_t value);
// With the digits that read back as the same number; null if it is not finite.
void km_json_put_double(km_buffer *out, const char *name, double value);
void km_json_put_bool(km_buffer *out, const char *name, bool value);
// As RFC 3339 text, in UTC.
void km_json_put_time(km_buffer *out, const char *name, int64_t unix_seconds);
void km_json_put_null(km_buffer *out, const char *name);
// Writes the comma and the name; the caller appends a value that is JSON already.
void km_json_put_name(km_buffer *out, const char *name);
// Writes the comma, and then text that is JSON already.
static inline void km_json_put_raw(km_buffer *out, const char *json) {
    uint8_t last = out->len > 0 ? out->data[out->len - 1] : '\n';
    if (last != '\n' && last != '{' && last != '[' && last != ':')
        km_buffer_append_byte(out, ',');
    km_buffer_append_text(out, json);
}
// Appends a string in quotes, and no comma.
void km_json_quote(km_buffer *out, km_span text);
// For the paths that every call takes: the name is a literal with nothing to escape, so it is not scanned.
#define KM_JSON_PUT_NAME(out, literal) km_json_put_raw(out, "\"" literal "\":")
#define KM_JSON_PUT_STRING(out, literal, text) (KM_JSON_PUT_NAME(out, literal), km_json_quote(out, text))
// Appends valid JSON that another program wrote, with the control characters in its strings escaped.
void km_json_copy_printable(km_buffer *out, km_span document);
