// The frame and axes of a chart. Colours are plain classes, since not every SVG viewer knows CSS variables.
#include "bench/report/svg.h"

#include <math.h>

static const char style[] =
    "<style>.chart text{font:12px system-ui,'DejaVu Sans',sans-serif;fill:#566070}"
    ".chart .title{font-size:15px;font-weight:600;fill:#17202c}.chart .strong{fill:#17202c}"
    ".chart .marks{fill:#9a5b00;font-weight:600}.chart .paper{fill:#fff}.chart .grid{stroke:#e4e8ee}"
    ".chart .shade{fill:#9a5b00;opacity:.07}.chart .rule{stroke:#17202c;stroke-width:1.2;fill:none}"
    ".chart .line{fill:none;stroke:currentColor;stroke-width:2.2;stroke-linejoin:round}"
    ".chart .dashed{stroke-width:1.5;stroke-dasharray:6 4}.chart .whisker{stroke-width:1.2}"
    ".chart .solid{fill:currentColor}.chart .hollow{fill:#fff;stroke:currentColor;stroke-width:2}"
    ".c0{color:#2563d9}.c1{color:#d9730d}.c2{color:#12917a}.c3{color:#9348c9}"
    ".c4{color:#cf3f5c}.c5{color:#6b7686}.c6{color:#1591b8}.c7{color:#8a8313}"
    "@media(prefers-color-scheme:dark){.chart text{fill:#9da9b9}.chart .title,.chart .strong{fill:#e8edf4}"
    ".chart .marks,.chart .shade{fill:#f0b552}.chart .paper,.chart .hollow{fill:#171d27}"
    ".chart .grid{stroke:#2a3341}.chart .rule{stroke:#e8edf4}"
    ".c0{color:#6aa1ff}.c1{color:#f5a04a}.c2{color:#3cc9ad}.c3{color:#c08cf0}"
    ".c4{color:#f5788f}.c5{color:#97a3b5}.c6{color:#52c5e8}.c7{color:#cfc756}}</style>";

void km_svg_begin(km_buffer *out, double height, const char *title, const char *subtitle, unsigned marks) {
    km_markup(out,
              "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" viewBox=\"0 0 %f %f\" width=\"%f\" "
              "height=\"%f\" role=\"img\" aria-label=\"%s\">",
              (double)KM_SVG_WIDTH, height, (double)KM_SVG_WIDTH, height, title);
    km_buffer_append_text(out, style);
    km_markup(out,
              "\n<rect class=\"paper\" width=\"100%%\" height=\"100%%\" rx=\"10\"/>"
              "<text class=\"title\" x=\"16\" y=\"25\">%s</text>"
              "<text x=\"16\" y=\"43\">%s<tspan class=\"marks\" dx=\"8\">%s</tspan></text>\n",
              title, subtitle, km_format_marks(marks).text);
}

void km_svg_end(km_buffer *out) {
    km_buffer_append_text(out, "</svg>\n");
}

// The sequence 1, 2, 5, 10, 20 and so on, where 1 has the index 0.
static double round_number(int index) {
    static const double digits[] = {1, 2, 5};
    return digits[(index % 3 + 3) % 3] * pow(10, floor(index / 3.0));
}

static int index_at_least(double value) {
    int index = 3 * (int)floor(log10(value));
    while (round_number(index) < value * (1 - 1e-9))
        index++;
    return index;
}

km_axis km_axis_round(double low, double high, bool log, double from, double to) {
    km_axis axis = {.from = from, .to = to, .log = log};
    high = high > 1e-9 ? fmin(high, 1e30) : 1;
    if (!log) {
        double step = round_number(index_at_least(high / 6));
        do {
            axis.high = step * (double)axis.tick_count;
            axis.ticks[axis.tick_count++] = axis.high;
        } while (axis.high < high && axis.tick_count < KM_MAX_TICKS);
        return axis;
    }
    int last = index_at_least(high);
    int first = index_at_least(fmin(fmax(low, high / 1e12), high) * (1 + 1e-6)) - 1;
    first = KM_MIN(first, last - 1);
    axis.low = round_number(first);
    axis.high = round_number(last);
    for (int index = first; index <= last && axis.tick_count < KM_MAX_TICKS; index++)
        if (last - first <= 8 || index % 3 == 0)
            axis.ticks[axis.tick_count++] = round_number(index);
    return axis;
}

double km_axis_place(const km_axis *axis, double value) {
    value = fmin(fmax(value, axis->low), axis->high);
    double share = axis->log ? log(value / axis->low) / log(axis->high / axis->low)
                             : (value - axis->low) / (axis->high - axis->low);
    return axis->from + (axis->to - axis->from) * (isfinite(share) ? share : 0.5);
}

void km_svg_axes(km_buffer *out, const km_axis *x, km_unit x_unit, const char *x_label, const km_axis *y,
                 km_unit y_unit) {
    for (size_t i = 0; i < y->tick_count; i++) {
        double at = km_axis_place(y, y->ticks[i]);
        km_markup(out, "<path class=\"grid\" d=\"M%f %fH%f\"/><text x=\"%f\" y=\"%f\" text-anchor=\"end\">%s</text>\n",
                  x->from, at, x->to, x->from - 10, at + 4, km_format_value(y_unit, y->ticks[i]).text);
    }
    for (size_t i = 0; i < x->tick_count; i++) {
        double at = km_axis_place(x, x->ticks[i]);
        km_markup(out,
                  "<path class=\"grid\" d=\"M%f %fV%f\"/><text x=\"%f\" y=\"%f\" text-anchor=\"middle\">%s</text>\n",
                  at, y->to, y->from, at, y->from + 18, km_format_value(x_unit, x->ticks[i]).text);
    }
    km_markup(out, "<text x=\"%f\" y=\"%f\" text-anchor=\"middle\">%s%s</text>\n", (x->from + x->to) / 2, y->from + 36,
              x_label, x->log ? " (log scale)" : "");
}
