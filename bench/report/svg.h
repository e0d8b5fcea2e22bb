// What all charts share: the frame, the colours for light and dark, and axes.
#pragma once

#include "bench/report/format.h"

enum { KM_SVG_WIDTH = 640, KM_SVG_TOP = 58, KM_SVG_COLOURS = 8, KM_MAX_TICKS = 16 };

// Opens a chart that stands alone as a file, and also inside a page. Marks are printed under the title.
void km_svg_begin(km_buffer *out, double height, const char *title, const char *subtitle, unsigned marks);
void km_svg_end(km_buffer *out);

// Maps values from low..high to pixels from..to.
typedef struct {
    double low, high, from, to;
    bool log;
    double ticks[KM_MAX_TICKS];
    size_t tick_count;
} km_axis;

// Widens the range to round numbers, and sets the ticks. A linear axis starts at 0.
km_axis km_axis_round(double low, double high, bool log, double from, double to);
double km_axis_place(const km_axis *axis, double value);

// Draws the grid, the ticks' labels and the name of the x axis.
void km_svg_axes(km_buffer *out, const km_axis *x, km_unit x_unit, const char *x_label, const km_axis *y,
                 km_unit y_unit);
