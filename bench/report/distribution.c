// A latency histogram on a log scale, with its percentiles.
#include "bench/report/chart.h"

#include <math.h>

#include "bench/report/svg.h"

enum { LEFT = 66, RIGHT = KM_SVG_WIDTH - 34, BOTTOM = 290, BINS = 60 };

static void draw_percentiles(km_buffer *out, const km_histogram *latency, const km_axis *x) {
    static const struct {
        const char *name;
        double percent;
    } shown[] = {{"p50", 50}, {"p99", 99}, {"p99.9", 99.9}};
    for (size_t i = 0; i < KM_COUNT(shown); i++) {
        double us = km_histogram_percentile_us(latency, shown[i].percent), across = km_axis_place(x, us);
        double top = KM_SVG_TOP + 18.0 * (double)i;
        bool flipped = across > RIGHT - 80;
        km_markup(out,
                  "<path class=\"rule dashed\" d=\"M%f %fV%f\"/>"
                  "<text class=\"strong\" x=\"%f\" y=\"%f\" text-anchor=\"%s\">%s %s</text>\n",
                  across, top, (double)BOTTOM, across + (flipped ? -5 : 5), top + 12, flipped ? "end" : "start",
                  shown[i].name, km_format_value(KM_UNIT_MICROSECONDS, us).text);
    }
}

void km_distribution_to_svg(const km_histogram *latency, unsigned marks, km_buffer *out) {
    km_axis x = km_axis_round(km_histogram_percentile_us(latency, 0), km_histogram_percentile_us(latency, 100), true,
                              LEFT, RIGHT);
    const double total = fmax((double)km_histogram_total(latency), 1), width = (double)(RIGHT - LEFT) / BINS;
    double shares[BINS] = {0}, tallest = 0;
    for (size_t i = 0; i < KM_HISTOGRAM_BUCKETS; i++) {
        double across = km_axis_place(&x, (double)km_histogram_bucket_ns(i) / 1000) - LEFT;
        size_t bin = KM_MIN((size_t)(across / width), BINS - 1);
        shares[bin] += (double)latency->counts[i] / total;
        tallest = fmax(tallest, shares[bin]);
    }
    km_axis y = km_axis_round(0, tallest * 1.2, false, BOTTOM, KM_SVG_TOP);

    KM_AUTO(km_buffer) subtitle = {0};
    km_buffer_printf(&subtitle, "Share of %s calls, from all rounds", km_format_value(KM_UNIT_COUNT, total).text);
    km_svg_begin(out, BOTTOM + 50, "Latency distribution", km_buffer_text(&subtitle), marks);
    km_svg_axes(out, &x, KM_UNIT_MICROSECONDS, "Latency", &y, KM_UNIT_SHARE);
    for (size_t bin = 0; bin < BINS; bin++) {
        // A bin with a single call stays visible: the tail is what this chart is for.
        double height = fmax(BOTTOM - km_axis_place(&y, shares[bin]), 1);
        if (shares[bin] > 0)
            km_markup(out, "<rect class=\"solid c0\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\"/>\n",
                      LEFT + width * (double)bin, BOTTOM - height, width - 1, height);
    }
    draw_percentiles(out, latency, &x);
    km_svg_end(out);
}
