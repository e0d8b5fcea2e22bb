// Base64, hex and decimal. The time that base64 and hex take does not depend on the bytes or the digits.
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"

typedef enum {
    KM_BASE64,     // The standard alphabet, padded.
    KM_BASE64_URL, // The URL alphabet, without padding.
} km_base64_kind;

// All four append to `out`. Decoding skips CR and LF in base64; `what` names the input in an error.
void km_base64_encode(km_span bytes, km_base64_kind kind, km_buffer *out);
KM_RESULT km_base64_decode(km_span text, km_base64_kind kind, const char *what, km_buffer *out);
void km_hex_encode(km_span bytes, km_buffer *out);
KM_RESULT km_hex_decode(km_span text, const char *what, km_buffer *out);
// km_base64_decode for either alphabet, with or without padding.
KM_RESULT km_base64_decode_any(km_span text, const char *what, km_buffer *out);
// Decodes into km_base64_decode_room(text.len) bytes at `to`, and sets *len. After a failure none of the text is there.
KM_RESULT km_base64_decode_into(km_span text, km_base64_kind kind, const char *what, uint8_t *to, size_t *len);
size_t km_base64_decode_room(size_t text_len);
// Writes text.len / 2 bytes, even if it returns false because the text is not hex.
bool km_hex_parse(km_span text, uint8_t *out);
// Writes 2 * bytes.len digits and a NUL.
void km_hex_format(km_span bytes, char *out);
const char *km_hex_text(km_span bytes, km_arena *arena) __attribute__((returns_nonnull));
// Appends the number in decimal, several times faster than printf.
void km_decimal_encode(uint64_t value, km_buffer *out);
