// A point's page: every figure, the latency distribution and the flamegraphs.
#include "bench/report/chart.h"
#include "bench/report/page.h"

static void put_figures(km_buffer *out, const km_point *point) {
    km_markup(out, "<div class=\"table\"><table><tr><th>Figure</th><th>Median</th><th>Interval</th>"
                   "<th>Confidence</th></tr>\n");
    KM_EACH(figure, point->figures) {
        km_estimate estimate = km_figure_estimate(figure);
        km_markup(out, "<tr><td>%s", figure->metric.label);
        km_page_marks(out, figure->marks);
        km_markup(out,
                  "</td><td>%s</td><td class=\"soft\">%s</td><td class=\"soft\" title=\"%zu rounds\">%s</td></tr>\n",
                  km_format_value(figure->metric.unit, estimate.median).text, km_format_interval(figure).text,
                  figure->count, figure->count > 1 ? km_format_value(KM_UNIT_SHARE, estimate.confidence).text : "");
    }
    km_markup(out, "</table></div>\n");
}

static void put_flamegraph(km_buffer *out, const char *stem, const km_profile *profile, bool with_png) {
    km_markup(out,
              "<h2>Flamegraph of the %s</h2>\n<p class=\"soft\">A frame is as wide as its share of CPU time. Click one "
              "to zoom. Open as <a href=\"flamegraphs/%s.%s.svg\">SVG</a>",
              profile->role, stem, profile->role);
    if (with_png)
        km_markup(out, " or <a href=\"flamegraphs/%s.%s.png\">PNG</a>", stem, profile->role);
    km_markup(out, ".</p>\n<object type=\"image/svg+xml\" data=\"flamegraphs/%s.%s.svg\"></object>\n", stem,
              profile->role);
}

void km_point_page(const km_results *results, const km_curve *curve, const km_point *point, bool with_png,
                   km_buffer *out) {
    const km_study *study = curve->study;
    unsigned marks = study->marks | curve->marks | point->marks;
    km_page_begin(out, results, study, point->label);
    km_markup(out, "<h1>%s", point->label);
    km_page_marks(out, marks);
    km_markup(out, "</h1>\n<p class=\"soft\"><a href=\"%s.html\">%s</a> · %s</p>\n", study->id, study->title,
              curve->name);
    if (point->first_error)
        km_markup(out, "<p class=\"alert\">The first error: %s</p>\n", point->first_error);
    if (point->bound)
        km_markup(out, "<p class=\"verdict\">Bound by: %s%s%s</p>\n", point->bound, point->bound_thread ? ", " : "",
                  point->bound_thread ? point->bound_thread : "");
    km_markup(out, "<div class=\"pair\">\n");
    if (point->latency)
        km_distribution_to_svg(point->latency, marks, out);
    put_figures(out, point);
    km_markup(out, "</div>\n");
    KM_EACH(profile, point->profiles) {
        put_flamegraph(out, km_point_stem(curve, point).text, profile, with_png);
    }
    km_page_end(out);
}
