// Figures and marks as people read them, and text made safe for each kind of file.
#pragma once

#include "bench/results/results.h"
#include "common/base/buffer.h"

// Returned by value, so that it can stand in an argument list. It holds nothing that needs escaping.
typedef struct {
    char text[160];
} km_short_text;

// Three significant digits and a unit: "1.25M/s", "830 µs". A dash if the value is not a number.
km_short_text km_format_value(km_unit unit, double value);
// "low to high". Empty for fewer than two rounds.
km_short_text km_format_interval(const km_figure *figure);
// The median, with the interval in brackets.
km_short_text km_format_figure(const km_figure *figure);
// "at least 85%", or empty.
km_short_text km_format_goal(const km_figure *figure);
bool km_figure_meets_goal(const km_figure *figure);
// "emulated, projected", or empty.
km_short_text km_format_marks(unsigned marks);

// Appends the format as it is, with each %s escaped for HTML and SVG. It also knows %zu, and %f, which gives up to two
// decimals.
void km_markup(km_buffer *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
// A whole field. One that a spreadsheet would run as a formula gets an apostrophe first.
void km_escape_csv(km_buffer *out, const char *text);
// For a cell of a table.
void km_escape_markdown(km_buffer *out, const char *text);
