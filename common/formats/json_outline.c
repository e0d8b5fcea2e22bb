#include "common/formats/json_outline.h"

#include "common/formats/json_plain.h"

// The contents of a string, between its quotes.
typedef struct {
    uint32_t offset, len;
} extent;

// The offset after the quote that closes the string in which `at` lies, or the end of the text.
static size_t end_of_string(km_span text, size_t at) {
    while (at < text.len && text.data[at] != '"') {
        at += text.data[at] == '\\' ? 2 : 1;
        at += km_json_plain_len(km_span_from(text, at));
    }
    return KM_MIN(at + 1, text.len);
}

void km_json_outline_make(km_json_outline *outline, km_span source, size_t max_strings) {
    outline->source = source;
    uint8_t *to = km_buffer_reserve(&outline->text, source.len);
    outline->text.len = source.len; // If memory runs out midway, what was written so far still gets wiped.

    for (size_t at = 0; at < source.len;) {
        uint8_t c = source.data[at++];
        *to++ = c;
        if (c != '"')
            continue;

        size_t plain_end = at + km_json_plain_len(km_span_from(source, at));
        bool has_room = outline->strings.len / sizeof(extent) < max_strings;
        if (plain_end < source.len && source.data[plain_end] == '"' && has_room) {
            const extent string = {(uint32_t)at, (uint32_t)(plain_end - at)};
            km_buffer_append(&outline->strings, (km_span){(const uint8_t *)&string, sizeof string});
            *to++ = '"';
            at = plain_end + 1;
        } else {
            size_t end = end_of_string(source, plain_end);
            to = mempcpy(to, source.data + at, end - at);
            at = end;
        }
    }
    outline->text.len = (size_t)(to - outline->text.data);
}

static extent extent_at(const km_json_outline *outline, size_t at) {
    extent string;
    memcpy(&string, outline->strings.data + at, sizeof string);
    return string;
}

km_span km_json_outline_take_string(km_json_outline *outline) {
    if (outline->taken_bytes == outline->strings.len)
        return km_span_of("");
    extent string = extent_at(outline, outline->taken_bytes);
    outline->taken_bytes += sizeof string;
    return (km_span){outline->source.data + string.offset, string.len};
}

size_t km_json_outline_source_offset(const km_json_outline *outline, size_t offset) {
    for (size_t at = 0; at < outline->strings.len; at += sizeof(extent)) {
        extent string = extent_at(outline, at);
        if (string.offset < offset)
            offset += string.len;
    }
    return offset;
}

void km_json_outline_free(km_json_outline *outline) {
    km_buffer_free(&outline->text);
    km_buffer_free(&outline->strings);
}
