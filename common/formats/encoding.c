// OpenSSL's base64 has no URL alphabet, and its decoder takes padding for data and silently stops at a '-'.
#include "common/formats/encoding.h"

static const char *const base64_digits[] = {
    [KM_BASE64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    [KM_BASE64_URL] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
};

// A digit's entry is its value with IS_DIGIT set, so that four can be checked with one test.
enum { IS_DIGIT = 0x40, VALUE_MASK = 0x3f };
#define DIGIT(c, value) [c] = (IS_DIGIT | (value))
#define TWO_DIGITS(c, value) DIGIT(c, value), DIGIT((c) + 1, (value) + 1)
#define EIGHT_DIGITS(c, value)                                                                \
    TWO_DIGITS(c, value), TWO_DIGITS((c) + 2, (value) + 2), TWO_DIGITS((c) + 4, (value) + 4), \
        TWO_DIGITS((c) + 6, (value) + 6)
#define LETTERS(c, value)                                                                             \
    EIGHT_DIGITS(c, value), EIGHT_DIGITS((c) + 8, (value) + 8), EIGHT_DIGITS((c) + 16, (value) + 16), \
        TWO_DIGITS((c) + 24, (value) + 24)
#define ALPHANUMERICS LETTERS('A', 0), LETTERS('a', 26), EIGHT_DIGITS('0', 52), TWO_DIGITS('8', 60)

static const uint8_t base64_values[][256] = {
    [KM_BASE64] = {ALPHANUMERICS, DIGIT('+', 62), DIGIT('/', 63)},
    [KM_BASE64_URL] = {ALPHANUMERICS, DIGIT('-', 62), DIGIT('_', 63)},
};

static uint8_t *put_digits(uint8_t *to, const char *digits, uint32_t group, size_t count) {
    for (size_t i = 0; i < count; i++)
        *to++ = (uint8_t)digits[group >> (18 - 6 * i) & VALUE_MASK];
    return to;
}

void km_base64_encode(km_span bytes, km_base64_kind kind, km_buffer *out) {
    const char *digits = base64_digits[kind];
    const uint8_t *from = bytes.data;
    uint8_t *to = km_buffer_reserve(out, (bytes.len + 2) / 3 * 4);
    size_t left = bytes.len;
    for (; left >= 3; left -= 3, from += 3, to += 4) {
        uint32_t group = (uint32_t)from[0] << 16 | (uint32_t)from[1] << 8 | from[2];
        to[0] = (uint8_t)digits[group >> 18];
        to[1] = (uint8_t)digits[group >> 12 & VALUE_MASK];
        to[2] = (uint8_t)digits[group >> 6 & VALUE_MASK];
        to[3] = (uint8_t)digits[group & VALUE_MASK];
    }

    if (left > 0) {
        uint32_t group = (uint32_t)from[0] << 16;
        if (left == 2)
            group |= (uint32_t)from[1] << 8;
        to = put_digits(to, digits, group, left + 1);
        for (; kind == KM_BASE64 && left < 3; left++)
            *to++ = '=';
    }
    out->len = (size_t)(to - out->data);
}

static uint8_t *put_bytes(uint8_t *to, uint32_t group, size_t count) {
    for (size_t i = 0; i < count; i++)
        *to++ = (uint8_t)(group >> (16 - 8 * i));
    return to;
}

// Decodes groups of four digits until something else comes. Returns how much of the text it took.
static size_t decode_whole_groups(km_span text, const uint8_t *values, uint8_t *to) {
    size_t at = 0;
    for (; text.len - at >= 4; at += 4, to += 3) {
        const uint8_t *from = text.data + at;
        uint32_t a = values[from[0]], b = values[from[1]], c = values[from[2]], d = values[from[3]];
        if (!(a & b & c & d & IS_DIGIT))
            break;
        uint32_t group = (a & VALUE_MASK) << 18 | (b & VALUE_MASK) << 12 | (c & VALUE_MASK) << 6 | (d & VALUE_MASK);
        to[0] = (uint8_t)(group >> 16);
        to[1] = (uint8_t)(group >> 8);
        to[2] = (uint8_t)group;
    }
    return at;
}

// Leaves what it has decoded in `out` even when it fails.
static KM_RESULT decode_base64(km_span text, km_base64_kind kind, const char *what, km_buffer *out) {
    const char *name = kind == KM_BASE64 ? "base64" : "unpadded base64url";
    const uint8_t *values = base64_values[kind];
    size_t at = decode_whole_groups(text, values, km_buffer_reserve(out, text.len / 4 * 3 + 3));
    out->len += at / 4 * 3;

    // The slower loop takes over at the first line break, padding or mistake.
    uint32_t group = 0;
    size_t digits = 0, padding = 0;
    for (; at < text.len; at++) {
        uint8_t c = text.data[at];
        if (c == '\r' || c == '\n')
            continue;
        if (c == '=' && kind == KM_BASE64 && digits >= 2 && digits + padding < 4) {
            padding++;
            continue;
        }
        if (!values[c] || padding > 0)
            return km_fail(KM_INVALID, "the %s is not %s: character %zu does not belong there", what, name, at + 1);
        group |= (uint32_t)(values[c] & VALUE_MASK) << (18 - 6 * digits);
        digits++;
        if (digits == 4) {
            out->len = (size_t)(put_bytes(out->data + out->len, group, 3) - out->data);
            group = 0;
            digits = 0;
        }
    }

    if (digits == 1 || (kind == KM_BASE64 && digits > 0 && digits + padding != 4))
        return km_fail(KM_INVALID, "the %s is not %s: it is cut short%s", what, name,
                       kind == KM_BASE64 ? ", or lacks its '=' padding" : "");
    if (digits > 0)
        out->len = (size_t)(put_bytes(out->data + out->len, group, digits - 1) - out->data);
    return KM_SUCCESS;
}

KM_RESULT km_base64_decode(km_span text, km_base64_kind kind, const char *what, km_buffer *out) {
    size_t start = out->len;
    km_status status = decode_base64(text, kind, what, out);
    if (status.code != KM_OK)
        km_buffer_truncate(out, start);
    return status;
}

void km_hex_format(km_span bytes, char *out) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.len; i++) {
        *out++ = digits[bytes.data[i] >> 4];
        *out++ = digits[bytes.data[i] & 0xf];
    }
    *out = '\0';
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

static int hex_value(uint8_t c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    if (c >= 'a' && c <= 'f')
        return c - 'a' + 10;
    if (c >= 'A' && c <= 'F')
        return c - 'A' + 10;
    return -1;
}

KM_RESULT km_hex_decode(km_span text, const char *what, km_buffer *out) {
    for (size_t at = 0; at < text.len; at++)
        if (hex_value(text.data[at]) < 0)
            return km_fail(KM_INVALID, "the %s is not hex: character %zu does not belong there", what, at + 1);
    if (text.len % 2 != 0)
        return km_fail(KM_INVALID, "the %s is not hex: it has an odd number of digits", what);
    for (size_t at = 0; at < text.len; at += 2)
        km_buffer_append_byte(out, (uint8_t)(hex_value(text.data[at]) * 16 + hex_value(text.data[at + 1])));
    return KM_SUCCESS;
}

void km_decimal_encode(uint64_t value, km_buffer *out) {
    uint8_t digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = (uint8_t)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    km_buffer_append(out, km_span_from(KM_SPAN(digits), at));
}
