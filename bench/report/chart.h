// Charts as SVG.
#pragma once

#include "bench/results/results.h"
#include "common/base/buffer.h"

// Lines, or bars if the chart has no x_label.
void km_chart_to_svg(const km_chart *chart, km_buffer *out);
void km_bars_to_svg(const km_chart *chart, km_buffer *out);
void km_distribution_to_svg(const km_histogram *latency, unsigned marks, km_buffer *out);

// The figure that a line draws at a point. NULL if the point lacks it.
const km_figure *km_line_figure(const km_line *line, const km_point *point);
