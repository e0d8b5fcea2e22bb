#include "common/base/utf8.h"

// The length of the character that starts with this byte, which is not ASCII.
static size_t sequence_len(uint8_t lead) {
    if (lead >= 0xF0)
        return 4;
    return lead >= 0xE0 ? 3 : 2;
}

size_t km_utf8_decode(km_span text, uint32_t *code_point) {
    // For each length, the smallest code point that needs it. A smaller one would be an overlong encoding.
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.len == 0)
        return 0;
    uint8_t lead = text.data[0];
    if (lead < 0x80) {
        *code_point = lead;
        return 1;
    }

    size_t len = sequence_len(lead);
    if (lead < 0xC0 || lead > 0xF4 || len > text.len)
        return 0;
    uint32_t point = lead & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((text.data[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (text.data[i] & 0x3F);
    }

    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    if (point < smallest[len] || point > 0x10FFFF || surrogate)
        return 0;
    *code_point = point;
    return len;
}

size_t km_utf8_char_len(km_span text) {
    uint32_t unwanted = 0;
    return km_utf8_decode(text, &unwanted);
}

bool km_is_control_character(uint32_t code_point) {
    static const struct {
        uint32_t first, last;
    } ranges[] = {
        {0x0000, 0x001F}, // C0.
        {0x007F, 0x009F}, // DEL and C1.
        {0x061C, 0x061C}, // The Arabic letter mark.
        {0x200E, 0x200F}, // The left-to-right and right-to-left marks.
        {0x2028, 0x202E}, // The line and paragraph separators, and the bidirectional embeddings and overrides.
        {0x2066, 0x2069}, // The bidirectional isolates.
    };
    for (size_t i = 0; i < KM_COUNT(ranges) && code_point >= ranges[i].first; i++)
        if (code_point <= ranges[i].last)
            return true;
    return false;
}

bool km_utf8_valid(km_span text) {
    while (text.len > 0) {
        size_t len = km_utf8_char_len(text);
        if (len == 0 || text.data[0] == '\0')
            return false;
        text = km_span_from(text, len);
    }
    return true;
}

void km_utf8_make_printable(char *text) {
    km_span whole = km_span_of(text);
    for (size_t at = 0; at < whole.len;) {
        uint32_t code_point = 0;
        size_t len = km_utf8_decode(km_span_from(whole, at), &code_point);
        if (len == 0 || km_is_control_character(code_point))
            text[at++] = '?';
        else
            at += len;
    }
}

bool km_is_word(const char *text, size_t max_bytes) {
    size_t len = strlen(text);
    for (size_t i = 0; i < len; i++)
        if ((uint8_t)text[i] <= ' ' || (uint8_t)text[i] > '~')
            return false;
    return len > 0 && len <= max_bytes;
}

bool km_utf8_printable(km_span text) {
    while (text.len > 0) {
        uint32_t code_point = 0;
        size_t len = km_utf8_decode(text, &code_point);
        if (len == 0 || km_is_control_character(code_point))
            return false;
        text = km_span_from(text, len);
    }
    return true;
}
