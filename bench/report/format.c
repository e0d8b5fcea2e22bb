// Numbers with units, and escaping.
#include "bench/report/format.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/utf8.h"

typedef struct {
    double size;
    const char *suffix;
} unit_step;

// Each list is in rising order, and ends with a NULL suffix.
static const unit_step *const unit_steps[KM_UNIT_LIMIT] = {
    [KM_UNIT_COUNT] = (const unit_step[]){{1, ""}, {1e3, "k"}, {1e6, "M"}, {1e9, "G"}, {0, NULL}},
    [KM_UNIT_PER_SECOND] = (const unit_step[]){{1, "/s"}, {1e3, "k/s"}, {1e6, "M/s"}, {0, NULL}},
    [KM_UNIT_MICROSECONDS] = (const unit_step[]){{1, " µs"}, {1e3, " ms"}, {1e6, " s"}, {0, NULL}},
    [KM_UNIT_SECONDS] = (const unit_step[]){{1e-3, " ms"}, {1, " s"}, {0, NULL}},
    [KM_UNIT_BYTES] = (const unit_step[]){{1, " B"}, {0x1p10, " KiB"}, {0x1p20, " MiB"}, {0x1p30, " GiB"}, {0, NULL}},
    [KM_UNIT_RATIO] = (const unit_step[]){{1, "x"}, {0, NULL}},
    [KM_UNIT_SHARE] = (const unit_step[]){{0.01, "%"}, {0, NULL}},
};

// Enough for three significant digits, but one at most for a share.
static int decimals_for(km_unit unit, double magnitude) {
    if (magnitude >= 99.95)
        return 0;
    return magnitude >= 9.995 || unit == KM_UNIT_SHARE ? 1 : 2;
}

km_short_text km_format_value(km_unit unit, double value) {
    km_short_text out = {"–"};
    if (!isfinite(value))
        return out;
    const unit_step *step = unit_steps[unit];
    while (step[1].suffix && fabs(value) >= step[1].size * 0.9995)
        step++;

    double scaled = value / step->size;
    int decimals = decimals_for(unit, fabs(scaled));
    int len = snprintf(out.text, 48, "%.*f", decimals, fmin(fmax(scaled, -1e15), 1e15));
    for (; decimals > 0 && out.text[len - 1] == '0'; decimals--)
        len--;
    if (out.text[len - 1] == '.')
        len--;
    snprintf(out.text + len, 8, "%s", step->suffix);
    return out;
}

km_short_text km_format_interval(const km_figure *figure) {
    km_short_text out = {""};
    km_estimate estimate = km_figure_estimate(figure);
    if (figure && figure->count > 1)
        snprintf(out.text, sizeof out.text, "%.30s to %.30s", km_format_value(figure->metric.unit, estimate.low).text,
                 km_format_value(figure->metric.unit, estimate.high).text);
    return out;
}

km_short_text km_format_figure(const km_figure *figure) {
    km_short_text out = km_format_value(figure->metric.unit, km_figure_estimate(figure).median);
    size_t len = strlen(out.text);
    if (figure->count > 1)
        snprintf(out.text + len, sizeof out.text - len, " (%.70s)", km_format_interval(figure).text);
    return out;
}

km_short_text km_format_goal(const km_figure *figure) {
    km_short_text out = {""};
    if (figure->goal != 0)
        snprintf(out.text, sizeof out.text, "at %s %.30s", figure->metric.better == KM_BETTER_LOWER ? "most" : "least",
                 km_format_value(figure->metric.unit, figure->goal).text);
    return out;
}

bool km_figure_meets_goal(const km_figure *figure) {
    double median = km_figure_estimate(figure).median;
    return figure->metric.better == KM_BETTER_LOWER ? median <= figure->goal : median >= figure->goal;
}

km_short_text km_format_marks(unsigned marks) {
    km_short_text out = {""};
    for (size_t i = 0, len = 0; i < KM_MARK_COUNT; i++)
        if (marks >> i & 1)
            len += (size_t)snprintf(out.text + len, sizeof out.text - len, "%s%s", len ? ", " : "", km_mark_names[i]);
    return out;
}

// For HTML and SVG, as content or within double quotes.
static void escape_markup(km_buffer *out, const char *text) {
    for (km_span rest = km_span_of(text); rest.len > 0;) {
        size_t len = km_utf8_char_len(rest);
        // XML has no way to write control characters, U+FFFE or U+FFFF.
        bool forbidden = len == 0 || rest.data[0] < ' ' || km_span_starts_with(rest, "\xef\xbf\xbe") ||
                         km_span_starts_with(rest, "\xef\xbf\xbf");
        if (forbidden)
            km_buffer_append_byte(out, '?');
        else if (strchr("<>&\"'", rest.data[0]))
            km_buffer_printf(out, "&#%d;", rest.data[0]);
        else
            km_buffer_append(out, (km_span){rest.data, len});
        rest = km_span_from(rest, KM_MAX(len, 1));
    }
}

void km_markup(km_buffer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            km_buffer_append_byte(out, (uint8_t)*at);
            continue;
        }

        at++;
        if (*at == '%') {
            km_buffer_append_byte(out, '%');
        } else if (*at == 's') {
            escape_markup(out, va_arg(arguments, const char *));
        } else if (*at == 'f') {
            km_buffer_printf(out, "%.8g", round(va_arg(arguments, double) * 100) / 100);
        } else if (at[0] == 'z' && at[1] == 'u') {
            km_buffer_printf(out, "%zu", va_arg(arguments, size_t));
            at++;
        } else {
            km_panic("km_markup does not know this conversion");
        }
    }
    va_end(arguments);
}

void km_escape_csv(km_buffer *out, const char *text) {
    km_span trimmed = km_span_trim(km_span_of(text));
    km_buffer_append_text(out, trimmed.len > 0 && strchr("=+-@", trimmed.data[0]) ? "\"'" : "\"");
    for (; *text; text++) {
        if (*text == '"')
            km_buffer_append_byte(out, '"');
        km_buffer_append_byte(out, (uint8_t)*text);
    }
    km_buffer_append_byte(out, '"');
}

void km_escape_markdown(km_buffer *out, const char *text) {
    for (; *text; text++) {
        if (strchr("\\|<>&[]`*_", *text))
            km_buffer_append_byte(out, '\\');
        km_buffer_append_byte(out, (uint8_t)*text);
    }
}
