// Line charts: medians joined by lines, with their intervals as whiskers.
#include "bench/report/chart.h"

#include <math.h>

#include "bench/report/svg.h"

enum { LEFT = 76, RIGHT = KM_SVG_WIDTH - 30, BOTTOM = 290, LEGEND_TOP = BOTTOM + 60, LEGEND_ROW = 20 };

typedef struct {
    const km_metric *metric; // Of the first figure drawn.
    double x_low, x_high, y_low, y_high;
    double last_fitting_x, first_oversubscribed_x;
    double xs[KM_MAX_TICKS];
    size_t x_count;
    bool whole_xs;
} extent;

const km_figure *km_line_figure(const km_line *line, const km_point *point) {
    const km_figure *figure = km_figure_find(point->figures, line->metric);
    return figure && figure->count > 0 ? figure : NULL;
}

static void include_x(extent *seen, const km_point *point) {
    seen->x_low = fmin(seen->x_low, point->x);
    seen->x_high = fmax(seen->x_high, point->x);
    seen->whole_xs = seen->whole_xs && point->x == round(point->x) && point->x >= 1 && point->x < 1000;
    if (point->marks & KM_MARK_OVERSUBSCRIBED)
        seen->first_oversubscribed_x = fmin(seen->first_oversubscribed_x, point->x);
    for (size_t i = 0; i < seen->x_count; i++)
        if (seen->xs[i] == point->x)
            return;
    if (seen->x_count < KM_MAX_TICKS)
        seen->xs[seen->x_count++] = point->x;
}

static extent measure(const km_chart *chart) {
    extent seen = {.x_low = INFINITY, .y_low = INFINITY, .first_oversubscribed_x = INFINITY, .whole_xs = true};
    KM_EACH(line, chart->lines) {
        KM_EACH(point, line->curve->points) {
            const km_figure *figure = km_line_figure(line, point);
            if (!figure)
                continue;
            km_estimate estimate = km_figure_estimate(figure);
            bool whiskers = line->style == KM_LINE_MEASURED;
            if (!seen.metric)
                seen.metric = &figure->metric;
            seen.y_low = fmin(seen.y_low, whiskers ? estimate.low : estimate.median);
            seen.y_high = fmax(seen.y_high, whiskers ? estimate.high : estimate.median);
            include_x(&seen, point);
        }
    }
    for (size_t i = 0; i < seen.x_count; i++)
        if (seen.xs[i] < seen.first_oversubscribed_x)
            seen.last_fitting_x = fmax(seen.last_fitting_x, seen.xs[i]);
    return seen;
}

// A few whole numbers, such as counts of workers, are their own ticks.
static km_axis x_axis(const km_chart *chart, const extent *seen) {
    if (!seen->whole_xs || seen->x_count == 0 || seen->x_count > 8 || (!chart->log_x && seen->x_high > 32))
        return km_axis_round(seen->x_low, seen->x_high, chart->log_x, LEFT, RIGHT);
    km_axis axis = {.from = LEFT, .to = RIGHT, .log = chart->log_x, .tick_count = seen->x_count};
    double margin = chart->log_x ? pow(seen->x_high / seen->x_low, 0.05) : (seen->x_high - seen->x_low) * 0.05;
    axis.low = chart->log_x ? seen->x_low / margin : seen->x_low - margin;
    axis.high = chart->log_x ? seen->x_high * margin : seen->x_high + margin;
    memcpy(axis.ticks, seen->xs, sizeof axis.ticks);
    return axis;
}

static void shade_oversubscribed(km_buffer *out, const extent *seen, const km_axis *x) {
    if (isinf(seen->first_oversubscribed_x))
        return;
    double edge = LEFT;
    if (seen->last_fitting_x > 0)
        edge = (km_axis_place(x, seen->last_fitting_x) + km_axis_place(x, seen->first_oversubscribed_x)) / 2;
    km_markup(out,
              "<rect class=\"shade\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\"/>"
              "<text class=\"marks\" x=\"%f\" y=\"%f\" text-anchor=\"end\">oversubscribed</text>\n",
              edge, (double)KM_SVG_TOP, RIGHT - edge, (double)(BOTTOM - KM_SVG_TOP), (double)RIGHT, KM_SVG_TOP - 7.0);
}

static const char *line_class(const km_line *line) {
    return line->style == KM_LINE_REFERENCE ? "line dashed" : "line";
}

static void draw_line(km_buffer *out, const km_line *line, const km_axis *x, const km_axis *y) {
    KM_AUTO(km_buffer) path = {0};
    KM_AUTO(km_buffer) dots = {0};
    KM_EACH(point, line->curve->points) {
        const km_figure *figure = km_line_figure(line, point);
        if (!figure)
            continue;
        km_estimate estimate = km_figure_estimate(figure);
        double across = km_axis_place(x, point->x), down = km_axis_place(y, estimate.median);
        km_markup(&path, "%s%f %f", path.len ? "L" : "M", across, down);
        bool measured = line->style == KM_LINE_MEASURED;
        if (measured)
            km_markup(&dots, "<path class=\"line whisker\" d=\"M%f %fh8m-4 0V%fm-4 0h8\"/>", across - 4,
                      km_axis_place(y, estimate.low), km_axis_place(y, estimate.high));
        km_markup(&dots, "<circle class=\"%s\" cx=\"%f\" cy=\"%f\" r=\"%f\"><title>%s, %s: %s %s</title></circle>\n",
                  measured && point->marks ? "hollow" : "solid", across, down, measured ? 3.8 : 2, line->label,
                  point->label, km_format_figure(figure).text, km_format_marks(point->marks | figure->marks).text);
    }
    km_markup(out, "<path class=\"%s\" d=\"%s\"/>\n", line_class(line), km_buffer_text(&path));
    km_buffer_append(out, km_buffer_span(&dots));
}

// All marks of a line but those that the chart shows in another way.
static unsigned legend_marks(const km_line *line) {
    unsigned marks = line->curve->marks;
    KM_EACH(point, line->curve->points) {
        const km_figure *figure = km_line_figure(line, point);
        marks |= figure ? point->marks | figure->marks : 0;
    }
    return marks & ~(line->curve->study->marks | KM_MARK_OVERSUBSCRIBED);
}

void km_chart_to_svg(const km_chart *chart, km_buffer *out) {
    if (!chart->x_label) {
        km_bars_to_svg(chart, out);
        return;
    }
    extent seen = measure(chart);
    km_axis x = x_axis(chart, &seen), y = km_axis_round(seen.y_low, seen.y_high, chart->log_y, BOTTOM, KM_SVG_TOP);
    KM_AUTO(km_buffer) body = {0};
    shade_oversubscribed(&body, &seen, &x);
    km_svg_axes(&body, &x, KM_UNIT_COUNT, chart->x_label, &y, seen.metric ? seen.metric->unit : KM_UNIT_COUNT);

    double across = 16, down = LEGEND_TOP;
    size_t colour = 0;
    KM_EACH(line, chart->lines) {
        km_short_text marks = km_format_marks(legend_marks(line));
        double width = 46 + 6.8 * (double)(strlen(line->label) + strlen(marks.text));
        if (across > 16 && across + width > KM_SVG_WIDTH) {
            across = 16;
            down += LEGEND_ROW;
        }
        km_markup(&body, "<g class=\"c%zu\">", colour++ % KM_SVG_COLOURS);
        draw_line(&body, line, &x, &y);
        km_markup(&body,
                  "<path class=\"%s\" d=\"M%f %fh18\"/><text class=\"strong\" x=\"%f\" y=\"%f\">%s"
                  "<tspan class=\"marks\" dx=\"5\">%s</tspan></text></g>\n",
                  line_class(line), across, down - 4, across + 24, down, line->label, marks.text);
        across += width;
    }
    const char *subtitle = chart->log_y ? "Medians and their intervals, on a log scale" : "Medians and their intervals";
    km_svg_begin(out, down + 16, chart->title, seen.metric ? subtitle : "Nothing was measured", chart->study->marks);
    km_buffer_append(out, km_buffer_span(&body));
    km_svg_end(out);
}
