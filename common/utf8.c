#include "common/utf8.h"

size_t km_utf8_char_len(km_span text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.len == 0)
        return 0;
    uint8_t lead = text.data[0];
    if (lead < 0x80)
        return 1;
    size_t len = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC0 || lead > 0xF4 || len > text.len)
        return 0;
    uint32_t point = lead & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((text.data[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (text.data[i] & 0x3F);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < smallest[len] || point > 0x10FFFF || surrogate ? 0 : len;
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
        const uint8_t *c = whole.data + at;
        size_t len = km_utf8_char_len(km_span_from(whole, at));
        bool control = c[0] < 0x20 || c[0] == 0x7F || (len == 2 && c[0] == 0xC2 && c[1] < 0xA0);
        if (len == 0 || control)
            text[at++] = '?';
        else
            at += len;
    }
}
