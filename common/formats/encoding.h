// Base64, hex and decimal.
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
// Writes 2 * bytes.len digits and a NUL.
void km_hex_format(km_span bytes, char *out);
const char *km_hex_text(km_span bytes, km_arena *arena) __attribute__((returns_nonnull));
// Appends the number in decimal, several times faster than printf.
void km_decimal_encode(uint64_t value, km_buffer *out);
