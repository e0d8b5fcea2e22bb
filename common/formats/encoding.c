// Hex and decimal. Hex may hold a secret, so no branch and no memory address depends on a digit.
#include "common/formats/encoding.h"

#include <endian.h>

// The eight digits of four bytes, in memory order. Each digit is worked out in its own byte of the word.
static uint64_t hex_digits_of(const uint8_t bytes[4]) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t spread = bytes[0] | (uint64_t)bytes[1] << 16 | (uint64_t)bytes[2] << 32 | (uint64_t)bytes[3] << 48;
    uint64_t values = (spread >> 4 | spread << 8) & 0xF * ones;
    uint64_t is_letter = (values + 6 * ones) >> 4 & ones;
    return htole64(values + '0' * ones + is_letter * ('a' - '9' - 1));
}

void km_hex_format(km_span bytes, char *out) {
    size_t whole = bytes.len / 4 * 4;
    for (size_t at = 0; at < whole; at += 4) {
        uint64_t digits = hex_digits_of(bytes.data + at);
        memcpy(out + 2 * at, &digits, sizeof digits);
    }
    for (size_t at = whole; at < bytes.len; at++) {
        uint64_t digits = hex_digits_of((const uint8_t[4]){bytes.data[at]});
        memcpy(out + 2 * at, &digits, 2);
    }
    out[2 * bytes.len] = '\0';
}

const char *km_hex_text(km_span bytes, km_arena *arena) {
    char *text = KM_ARENA_NEW(arena, char, 2 * bytes.len + 1);
    km_hex_format(bytes, text);
    return text;
}

void km_hex_encode(km_span bytes, km_buffer *out) {
    km_hex_format(bytes, (char *)km_buffer_reserve(out, 2 * bytes.len + 1));
    out->len += 2 * bytes.len;
}

// All ones if c is from `first` to `last`, and otherwise zero.
static uint32_t mask_if_between(uint32_t c, uint32_t first, uint32_t last) {
    uint32_t mask = (((c - first) | (last - c)) >> 31) - 1;
    __asm__("" : "+r"(mask)); // A compiler that knew it to have only two values could branch on it.
    return mask;
}

enum { NOT_HEX = 0x100 };

static uint32_t hex_value(uint8_t c) {
    uint32_t lower_case = c | 0x20U;
    uint32_t is_decimal = mask_if_between(c, '0', '9');
    uint32_t is_letter = mask_if_between(lower_case, 'a', 'f');
    return (is_decimal & (c - '0')) | (is_letter & (lower_case - 'a' + 10)) | (~(is_decimal | is_letter) & NOT_HEX);
}

bool km_hex_parse(km_span text, uint8_t *out) {
    uint32_t seen = text.len % 2 == 0 ? 0 : NOT_HEX;
    for (size_t i = 0; i < text.len / 2; i++) {
        uint32_t high = hex_value(text.data[2 * i]), low = hex_value(text.data[2 * i + 1]);
        out[i] = (uint8_t)(high << 4 | low);
        seen |= high | low;
    }
    return !(seen & NOT_HEX);
}

km_status km_hex_decode(km_span text, const char *what, km_buffer *out) {
    uint8_t *to = km_buffer_reserve(out, text.len / 2);
    if (km_hex_parse(text, to)) {
        out->len += text.len / 2;
        return KM_SUCCESS;
    }

    km_wipe(to, text.len / 2);
    for (size_t at = 0; at < text.len; at++)
        if (hex_value(text.data[at]) & NOT_HEX)
            return km_fail(KM_INVALID, "the %s is not hex: character %zu does not belong there", what, at + 1);
    return km_fail(KM_INVALID, "the %s is not hex: it has an odd number of digits", what);
}

void km_decimal_encode(uint64_t value, km_buffer *out) {
    if (value < 10) {
        km_buffer_append_byte(out, (uint8_t)('0' + value));
        return;
    }

    // Two digits at a time, which halves the chain of divisions that wait for each other.
    uint8_t digits[20];
    size_t at = sizeof digits;
    for (; value > 0; value /= 100) {
        uint32_t pair = (uint32_t)(value % 100);
        digits[--at] = (uint8_t)('0' + pair % 10);
        digits[--at] = (uint8_t)('0' + pair / 10);
    }
    if (digits[at] == '0')
        at++;
    km_copy_short(km_buffer_reserve(out, sizeof digits), digits + at, sizeof digits - at);
    out->len += sizeof digits - at;
}
