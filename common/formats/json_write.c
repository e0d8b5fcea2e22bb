// Appends JSON values to a buffer.
#include "common/formats/json.h"

#include <math.h>
#include <time.h>

#include "common/base/utf8.h"
#include "common/formats/json_plain.h"

// Writes the character that text starts with, escaped if it is a control character, and returns its length.
static size_t put_printable(km_buffer *out, km_span text) {
    uint32_t code_point = 0;
    size_t len = km_utf8_decode(text, &code_point);
    if (len == 0) {
        km_buffer_append_text(out, "\\ufffd");
        return 1;
    }
    if (km_is_control_character(code_point)) {
        const uint8_t digits[] = {(uint8_t)(code_point >> 8), (uint8_t)code_point};
        km_buffer_append_text(out, "\\u");
        km_hex_encode(KM_SPAN(digits), out);
    } else {
        km_buffer_append(out, (km_span){text.data, len});
    }
    return len;
}

// The same within a string, which has short escapes too.
static size_t put_special(km_buffer *out, km_span text) {
    uint8_t c = text.data[0];
    if (c != '"' && c != '\\' && c != '\n')
        return put_printable(out, text);
    km_buffer_append_byte(out, '\\');
    km_buffer_append_byte(out, c == '\n' ? 'n' : c);
    return 1;
}

void km_json_copy_printable(km_buffer *out, km_span document) {
    while (document.len > 0) {
        // Valid JSON has C0 characters only as white space between its values.
        if (document.data[0] < ' ') {
            km_buffer_append_byte(out, ' ');
            document = km_span_from(document, 1);
        } else {
            document = km_span_from(document, put_printable(out, document));
        }
    }
}

void km_json_quote(km_buffer *out, km_span text) {
    km_buffer_append_byte(out, '"');
    while (text.len > 0) {
        size_t plain = km_json_plain_len(text);
        km_buffer_append(out, (km_span){text.data, plain});
        text = km_span_from(text, plain);
        if (text.len > 0)
            text = km_span_from(text, put_special(out, text));
    }
    km_buffer_append_byte(out, '"');
}

void km_json_put_name(km_buffer *out, const char *name) {
    km_json_put_raw(out, "");
    if (name) {
        km_json_quote(out, km_span_of(name));
        km_buffer_append_byte(out, ':');
    }
}

static inline void put_literal(km_buffer *out, const char *name, const char *literal) {
    km_json_put_name(out, name);
    km_buffer_append_text(out, literal);
}

void km_json_begin_object(km_buffer *out, const char *name) {
    put_literal(out, name, "{");
}

void km_json_end_object(km_buffer *out) {
    km_buffer_append_byte(out, '}');
}

void km_json_begin_array(km_buffer *out, const char *name) {
    put_literal(out, name, "[");
}

void km_json_end_array(km_buffer *out) {
    km_buffer_append_byte(out, ']');
}

void km_json_put_string(km_buffer *out, const char *name, km_span text) {
    km_json_put_name(out, name);
    km_json_quote(out, text);
}

void km_json_put_text(km_buffer *out, const char *name, const char *text) {
    km_json_put_string(out, name, km_span_of(text));
}

void km_json_put_base64(km_buffer *out, const char *name, km_span bytes) {
    put_literal(out, name, "\"");
    km_base64_encode(bytes, KM_BASE64, out);
    km_buffer_append_byte(out, '"');
}

void km_json_put_hex(km_buffer *out, const char *name, km_span bytes) {
    put_literal(out, name, "\"");
    km_hex_encode(bytes, out);
    km_buffer_append_byte(out, '"');
}

void km_json_put_int(km_buffer *out, const char *name, int64_t value) {
    put_literal(out, name, value < 0 ? "-" : "");
    km_decimal_encode(value < 0 ? 0 - (uint64_t)value : (uint64_t)value, out);
}

void km_json_put_uint(km_buffer *out, const char *name, uint64_t value) {
    km_json_put_name(out, name);
    km_decimal_encode(value, out);
}

void km_json_put_double(km_buffer *out, const char *name, double value) {
    km_json_put_name(out, name);
    if (isfinite(value))
        km_buffer_printf(out, "%.17g", value);
    else
        km_buffer_append_text(out, "null");
}

void km_json_put_bool(km_buffer *out, const char *name, bool value) {
    put_literal(out, name, value ? "true" : "false");
}

void km_json_put_null(km_buffer *out, const char *name) {
    put_literal(out, name, "null");
}

void km_json_put_time(km_buffer *out, const char *name, int64_t unix_seconds) {
    char text[40] = "";
    const time_t when = unix_seconds;
    struct tm parts;
    if (gmtime_r(&when, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    km_json_put_text(out, name, text);
}
