// Base64's padding, line breaks and errors. The digits themselves go through base64_digits.h. The branches here ask
// only whether a character is padding, a line break or a mistake, so they go the same way for every digit.
//
// No library fits. OpenSSL's base64 indexes tables by the data, has no URL alphabet, takes padding for data and
// silently stops at a '-'. libsodium's is constant-time, but goes one character at a time.
#include "common/formats/base64_digits.h"

static const km_base64_codec *fastest_codec(void) {
    return km_base64_avx2() ?: &km_base64_baseline;
}

// How many '=' follow so many digits.
static size_t padding_after(size_t digits, km_base64_kind kind) {
    return kind == KM_BASE64 && digits % 4 >= 2 ? 4 - digits % 4 : 0;
}

void km_base64_encode(km_span bytes, km_base64_kind kind, km_buffer *out) {
    size_t digits = km_base64_digit_count(bytes.len);
    uint8_t *to = km_buffer_reserve(out, digits + KM_BASE64_SPARE_BYTES);
    fastest_codec()->encode(bytes, kind, to);
    to[digits] = '=';
    to[digits + 1] = '=';
    out->len += digits + padding_after(digits, kind);
}

static km_span without_padding(km_span text) {
    km_span digits = text;
    while (digits.len > 0 && text.len - digits.len < 2 && digits.data[digits.len - 1] == '=')
        digits.len--;
    return digits;
}

// False, with nothing left at `to`, unless the text is only digits and the right padding.
static bool decode_one_line(km_span text, km_base64_kind kind, uint8_t *to, size_t *len) {
    km_span digits = without_padding(text);
    if (digits.len % 4 == 1 || text.len - digits.len != padding_after(digits.len, kind))
        return false;

    if (!fastest_codec()->decode(digits, kind, to)) {
        km_wipe(to, km_base64_byte_count(digits.len));
        return false;
    }
    *len = km_base64_byte_count(digits.len);
    return true;
}

static bool is_line_break(uint8_t c) {
    return c == '\r' || c == '\n';
}

static void join_lines(km_span text, km_buffer *out) {
    uint8_t *to = km_buffer_reserve(out, text.len);
    size_t len = 0;
    for (size_t at = 0; at < text.len; at++)
        if (!is_line_break(text.data[at]))
            to[len++] = text.data[at];
    out->len += len;
}

// It asks the codec, first about long pieces and then about shorter ones, so that no other code has to look at a digit.
static size_t count_leading_digits(km_span text, km_base64_kind kind) {
    enum { LONGEST_PIECE = 256 };
    uint8_t unwanted[LONGEST_PIECE + KM_BASE64_SPARE_BYTES];
    size_t count = 0;
    for (size_t piece = LONGEST_PIECE; piece > 0; piece /= 2)
        while (piece <= text.len - count &&
               fastest_codec()->decode((km_span){text.data + count, piece}, kind, unwanted))
            count += piece;
    km_wipe(unwanted, sizeof unwanted);
    return count;
}

// Where in the text a character of its joined lines stands.
static size_t offset_before_joining(km_span text, size_t joined_offset) {
    size_t offset = joined_offset;
    for (size_t at = 0; at <= offset; at++)
        if (is_line_break(text.data[at]))
            offset++;
    return offset;
}

static KM_RESULT describe_mistake(km_span text, km_span joined, km_base64_kind kind, const char *what) {
    const char *name = kind == KM_BASE64 ? "base64" : "unpadded base64url";
    size_t at = count_leading_digits(joined, kind);
    size_t end = KM_MIN(at + padding_after(at, kind), joined.len);
    while (at < end && joined.data[at] == '=')
        at++;

    if (at < joined.len)
        return km_fail(KM_INVALID, "the %s is not %s: character %zu does not belong there", what, name,
                       offset_before_joining(text, at) + 1);
    return km_fail(KM_INVALID, "the %s is not %s: it is cut short%s", what, name,
                   kind == KM_BASE64 ? ", or lacks its '=' padding" : "");
}

size_t km_base64_decode_room(size_t text_len) {
    return km_base64_byte_count(text_len) + KM_BASE64_SPARE_BYTES;
}

km_status km_base64_decode_into(km_span text, km_base64_kind kind, const char *what, uint8_t *to, size_t *len) {
    if (decode_one_line(text, kind, to, len))
        return KM_SUCCESS;

    KM_AUTO(km_buffer) joined = {0};
    join_lines(text, &joined);
    if (decode_one_line(km_buffer_span(&joined), kind, to, len))
        return KM_SUCCESS;
    return describe_mistake(text, km_buffer_span(&joined), kind, what);
}

km_status km_base64_decode(km_span text, km_base64_kind kind, const char *what, km_buffer *out) {
    size_t len = 0;
    KM_TRY(km_base64_decode_into(text, kind, what, km_buffer_reserve(out, km_base64_decode_room(text.len)), &len));
    out->len += len;
    return KM_SUCCESS;
}

km_status km_base64_decode_any(km_span text, const char *what, km_buffer *out) {
    km_status standard = km_base64_decode(text, KM_BASE64, what, out);
    if (standard.code == KM_OK)
        return KM_SUCCESS;

    km_span digits = without_padding(text);
    size_t len = km_base64_byte_count(digits.len);
    bool is_padded_wrongly = digits.len < text.len && text.len - digits.len != padding_after(digits.len, KM_BASE64);
    if (digits.len % 4 == 1 || is_padded_wrongly)
        return standard;

    uint8_t *to = km_buffer_reserve(out, km_base64_decode_room(digits.len));
    if (!fastest_codec()->decode(digits, KM_BASE64_URL, to) && !fastest_codec()->decode(digits, KM_BASE64, to)) {
        km_wipe(to, len);
        return standard;
    }
    out->len += len;
    return KM_SUCCESS;
}
