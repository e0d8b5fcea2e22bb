#include "client/kmsctl/formats/yaml_write.h"

#include <ctype.h>
#include <strings.h>

#include "common/base/utf8.h"

enum { REPLACEMENT_CHARACTER = 0xFFFD };

void km_yaml_put_indent(km_buffer *out, int depth) {
    km_buffer_printf(out, "%*s", 2 * depth, "");
}

// Takes one character. A malformed byte counts as U+FFFD.
static km_span take_character(km_span *text, uint32_t *code_point) {
    km_span character = {text->data, km_utf8_decode(*text, code_point)};
    *text = km_span_from(*text, KM_MAX(character.len, 1));
    if (character.len > 0)
        return character;
    *code_point = REPLACEMENT_CHARACTER;
    return km_span_of("\xEF\xBF\xBD");
}

bool km_yaml_needs_escape(uint32_t code_point) {
    return km_is_control_character(code_point) || code_point == 0xFEFF || code_point == 0xFFFE || code_point == 0xFFFF;
}

static bool may_be_plain(const char *text) {
    static const char *const reserved[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
    for (size_t i = 0; i < KM_COUNT(reserved); i++)
        if (strcasecmp(text, reserved[i]) == 0)
            return false;
    // Numbers and dates begin with a digit, a sign or a dot.
    if (!isalpha((unsigned char)text[0]) && text[0] != '/')
        return false;
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-./", *at) && !(*at == ':' && at[1] == '/'))
            return false;
    return true;
}

void km_yaml_put_text(km_buffer *out, const char *text) {
    if (may_be_plain(text))
        return km_buffer_append_text(out, text);

    km_buffer_append_byte(out, '"');
    for (km_span rest = km_span_of(text); rest.len > 0;) {
        uint32_t code_point = 0;
        km_span character = take_character(&rest, &code_point);
        if (code_point == '"' || code_point == '\\')
            km_buffer_printf(out, "\\%c", (char)code_point);
        else if (code_point == '\n')
            km_buffer_append_text(out, "\\n");
        else if (km_yaml_needs_escape(code_point))
            km_buffer_printf(out, "\\u%04X", code_point);
        else
            km_buffer_append(out, character);
    }
    km_buffer_append_byte(out, '"');
}

// White space at the start, or empty lines at the end, would need indicators that few readers of a file know.
static bool may_be_block(km_span text) {
    km_span trimmed = km_span_trim(text);
    if (text.len == 0 || trimmed.data != text.data || !memchr(text.data, '\n', trimmed.len))
        return false;
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] != '\n' && (text.data[i] < ' ' || text.data[i] > '~'))
            return false;
    return trimmed.len == text.len || km_span_is(km_span_from(text, trimmed.len), "\n");
}

void km_yaml_put_text_value(km_buffer *out, int depth, const char *text) {
    km_span rest = km_span_of(text);
    if (!may_be_block(rest)) {
        km_yaml_put_text(out, text);
        return km_buffer_append_byte(out, '\n');
    }

    km_buffer_append_text(out, rest.data[rest.len - 1] == '\n' ? "|\n" : "|-\n");
    while (rest.len > 0) {
        km_span line = km_span_split(&rest, '\n');
        km_yaml_put_indent(out, line.len > 0 ? depth + 1 : 0);
        km_buffer_append(out, line);
        km_buffer_append_byte(out, '\n');
    }
}

void km_yaml_put_heading(km_buffer *out, int depth, const char *name, bool empty) {
    km_yaml_put_indent(out, depth);
    km_yaml_put_text(out, name);
    km_buffer_append_text(out, empty ? ": {}\n" : ":\n");
}

void km_yaml_put_comment(km_buffer *out, int depth, const char *text) {
    for (km_span rest = km_span_of(text); rest.len > 0;) {
        km_span line = km_span_split(&rest, '\n');
        km_yaml_put_indent(out, depth);
        km_buffer_append_text(out, line.len > 0 ? "# " : "#");
        while (line.len > 0) {
            uint32_t code_point = 0;
            km_span character = take_character(&line, &code_point);
            km_buffer_append(out, km_yaml_needs_escape(code_point) ? km_span_of("?") : character);
        }
        km_buffer_append_byte(out, '\n');
    }
}
