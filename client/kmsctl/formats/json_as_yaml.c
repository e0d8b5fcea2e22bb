#include "client/kmsctl/formats/json_as_yaml.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/kmsctl/formats/yaml_write.h"
#include "common/base/utf8.h"

enum { ESCAPE_BYTES = 6, HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATE_COUNT = 0x400 };

// Whether the text starts with \uXXXX for one of the surrogates from `first` on. *out is which of them.
static bool read_surrogate(km_span text, uint32_t first, uint32_t *out) {
    char digits[5];
    if (text.len < ESCAPE_BYTES || !km_span_starts_with(text, "\\u") ||
        !km_span_to_text((km_span){text.data + 2, 4}, digits, sizeof digits))
        return false;
    *out = (uint32_t)strtoul(digits, NULL, 16) - first;
    return *out < SURROGATE_COUNT;
}

// Copies one character or escape of a string, and returns its length. 0 means that it is not JSON.
static size_t copy_character(km_span text, km_buffer *out) {
    uint32_t high = 0, low = 0, code_point = 0;
    if (read_surrogate(text, HIGH_SURROGATE, &high) &&
        read_surrogate(km_span_from(text, ESCAPE_BYTES), LOW_SURROGATE, &low)) {
        km_buffer_printf(out, "\\U%08X", 0x10000 + high * SURROGATE_COUNT + low);
        return 2 * (size_t)ESCAPE_BYTES;
    }

    size_t len = km_utf8_decode(text, &code_point);
    if (len == 0 || code_point < ' ')
        return 0;
    if (code_point == '\\' && text.len > 1)
        len = 2;
    if (km_yaml_needs_escape(code_point))
        km_buffer_printf(out, "\\u%04X", code_point);
    else
        km_buffer_append(out, (km_span){text.data, len});
    return len;
}

// The text starts after the opening quote.
static bool copy_string(km_span *text, km_buffer *out) {
    while (!km_span_starts_with(*text, "\"")) {
        size_t len = copy_character(*text, out);
        if (len == 0)
            return false;
        *text = km_span_from(*text, len);
    }
    *text = km_span_from(*text, 1);
    km_buffer_append_byte(out, '"');
    return true;
}

// Moves a colon that follows white space to the front of that space.
static void copy_colon(km_span *text, km_buffer *out) {
    size_t spaces = 0;
    while (spaces < text->len && isspace(text->data[spaces]))
        spaces++;
    if (!km_span_starts_with(km_span_from(*text, spaces), ":"))
        return;
    km_buffer_append_byte(out, ':');
    km_buffer_append(out, (km_span){text->data, spaces});
    *text = km_span_from(*text, spaces + 1);
}

bool km_json_as_yaml(km_span text, km_buffer *out) {
    if (!km_span_starts_with(km_span_trim(text), "{"))
        return false;
    while (text.len > 0) {
        uint8_t byte = text.data[0];
        text = km_span_from(text, 1);
        if (!isalnum(byte) && (byte == '\0' || !strchr("\"{}[]:,+-. \t\n", byte)))
            return false;
        km_buffer_append_byte(out, byte == '\t' ? ' ' : byte);
        if (byte != '"')
            continue;
        if (!copy_string(&text, out))
            return false;
        copy_colon(&text, out);
    }
    return true;
}
