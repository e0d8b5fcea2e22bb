// Bar charts. Each line of the chart is a group of bars with a scale of its own, since one operation can be a thousand
// times as fast as another; so every bar carries its value.
#include "bench/report/chart.h"

#include <math.h>

#include "bench/report/svg.h"

enum { LEFT = 210, RIGHT = KM_SVG_WIDTH - 90, ROW = 26, BAR = 17 };

static double draw_group(km_buffer *out, const km_line *line, double down) {
    km_axis x = {.from = LEFT, .to = RIGHT};
    KM_EACH(point, line->curve->points) {
        x.high = fmax(x.high, km_figure_estimate(km_line_figure(line, point)).high);
    }
    km_markup(out, "<text class=\"strong\" x=\"16\" y=\"%f\">%s<tspan class=\"marks\" dx=\"8\">%s</tspan></text>\n",
              down + 14, line->label, km_format_marks(line->curve->marks).text);
    down += ROW - 2;
    size_t colour = 0;
    KM_EACH(point, line->curve->points) {
        const km_figure *figure = km_line_figure(line, point);
        if (!figure)
            continue;
        km_estimate estimate = km_figure_estimate(figure);
        double high = km_axis_place(&x, estimate.high);
        km_markup(
            out,
            "<text x=\"%f\" y=\"%f\" text-anchor=\"end\">%s</text>"
            "<rect class=\"solid c%zu\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\" rx=\"2\"><title>%s</title></rect>",
            LEFT - 10.0, down + 13, point->label, colour++ % KM_SVG_COLOURS, (double)LEFT, down,
            fmax(km_axis_place(&x, estimate.median) - LEFT, 1), (double)BAR, km_format_figure(figure).text);
        if (figure->count > 1)
            km_markup(out, "<path class=\"rule\" d=\"M%f %fv7m0 -3.5H%fm0 -3.5v7\"/>", km_axis_place(&x, estimate.low),
                      down + 5, high);
        km_markup(out, "<text class=\"strong\" x=\"%f\" y=\"%f\">%s</text>\n", high + 8, down + 13,
                  km_format_value(figure->metric.unit, estimate.median).text);
        if (point->marks | figure->marks) {
            down += 14;
            km_markup(out, "<text class=\"marks\" x=\"%f\" y=\"%f\" text-anchor=\"end\">%s</text>\n", LEFT - 10.0,
                      down + 13, km_format_marks(point->marks | figure->marks).text);
        }
        down += ROW;
    }
    return down + 4;
}

void km_bars_to_svg(const km_chart *chart, km_buffer *out) {
    KM_AUTO(km_buffer) body = {0};
    double down = KM_SVG_TOP;
    KM_EACH(line, chart->lines) {
        down = draw_group(&body, line, down);
    }
    bool several = chart->lines && chart->lines->next;
    km_svg_begin(out, down + 6, chart->title,
                 several ? "Medians and their intervals; each group has its own scale" : "Medians and their intervals",
                 chart->study->marks);
    km_buffer_append(out, km_buffer_span(&body));
    km_svg_end(out);
}
