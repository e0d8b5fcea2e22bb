// A study's page: findings, charts, where the time goes, and a table for each curve.
#include "bench/report/chart.h"
#include "bench/report/flamegraph.h"
#include "bench/report/page.h"
#include "bench/results/metrics.h"

enum { MAX_COLUMNS = 9 };

// A table shows these first, and then as many of the other figures as fit. A point's page has them all.
static const km_metric *const leading_columns[] = {
    &km_metric_throughput,
    &km_metric_speed_up,
    &km_metric_efficiency,
    &km_metric_p50,
    &km_metric_p99,
    &km_metric_worker_busy,
    &km_metric_coordinator_busy,
    &km_metric_coordinator_thread_busy,
    &km_metric_per_cpu_second,
};

typedef struct {
    const km_metric *metrics[MAX_COLUMNS];
    size_t count;
    bool bounds;
} columns;

static void add_column(columns *shown, const km_figure *figure) {
    if (!figure)
        return;
    for (size_t i = 0; i < shown->count; i++)
        if (strcmp(shown->metrics[i]->name, figure->metric.name) == 0)
            return;
    if (shown->count < MAX_COLUMNS)
        shown->metrics[shown->count++] = &figure->metric;
}

static columns choose_columns(const km_curve *curve) {
    columns shown = {0};
    for (size_t i = 0; i < KM_COUNT(leading_columns); i++) {
        KM_EACH(point, curve->points) {
            add_column(&shown, km_point_figure(point, leading_columns[i]));
        }
    }
    KM_EACH(point, curve->points) {
        shown.bounds = shown.bounds || point->bound;
        KM_EACH(figure, point->figures) {
            add_column(&shown, figure);
        }
    }
    return shown;
}

static void put_row(km_buffer *out, const km_curve *curve, const km_point *point, const columns *shown) {
    km_markup(out, "<tr><td><a href=\"%s.html\">%s</a><br>", km_point_stem(curve, point).text, point->label);
    km_page_marks(out, point->marks);
    km_markup(out, "</td>");
    for (size_t i = 0; i < shown->count; i++) {
        const km_figure *figure = km_point_figure(point, shown->metrics[i]);
        km_markup(out, "<td>%s", km_format_value(shown->metrics[i]->unit, km_figure_estimate(figure).median).text);
        km_page_marks(out, figure ? figure->marks : 0);
        km_markup(out, "<small>%s</small></td>", km_format_interval(figure).text);
    }
    if (shown->bounds)
        km_markup(out, "<td class=\"words\">%s<small>%s</small></td>", point->bound ? point->bound : "",
                  point->bound_thread ? point->bound_thread : "");
    km_markup(out, "</tr>\n");
}

static void put_curve(km_buffer *out, const km_curve *curve) {
    columns shown = choose_columns(curve);
    if (shown.count == 0)
        return;
    km_markup(out, "<h3>%s", curve->name);
    km_page_marks(out, curve->study->marks | curve->marks);
    km_markup(out, "</h3>\n");
    if (curve->verdict)
        km_markup(out, "<p class=\"verdict\">%s</p>\n", curve->verdict);
    km_markup(out, "<div class=\"table\"><table><tr><th>Point</th>");
    for (size_t i = 0; i < shown.count; i++)
        km_markup(out, "<th>%s</th>", shown.metrics[i]->label);
    if (shown.bounds)
        km_markup(out, "<th class=\"words\">Bound by</th>");
    km_markup(out, "</tr>\n");
    KM_EACH(point, curve->points) {
        put_row(out, curve, point, &shown);
    }
    km_markup(out, "</table></div>\n");
}

static void put_profiles(km_buffer *out, const km_study *study) {
    KM_AUTO(km_buffer) rows = {0};
    KM_EACH(curve, study->curves) {
        KM_EACH(point, curve->points) {
            if (!point->profiles)
                continue;
            km_markup(&rows, "<tr><td><a href=\"%s.html\">%s</a></td>", km_point_stem(curve, point).text, point->label);
            KM_EACH(profile, point->profiles) {
                km_markup(&rows, "<td class=\"wide words\"><small>%s</small>", profile->role);
                km_page_shares(&rows, profile);
                km_markup(&rows, "</td>");
            }
            km_markup(&rows, "</tr>\n");
        }
    }
    if (rows.len == 0)
        return;
    km_markup(out, "<h2>Where the time goes</h2>\n<p class=\"soft\">Share of CPU samples: ");
    for (size_t area = 0; area < KM_AREA_COUNT; area++)
        km_markup(out, "&emsp;<span class=\"key\" style=\"background:%s\"></span>%s", km_area_colours[area],
                  km_area_names[area]);
    km_markup(out, "</p>\n<div class=\"table\"><table>\n");
    km_buffer_append(out, km_buffer_span(&rows));
    km_markup(out, "</table></div>\n");
}

void km_study_page(const km_results *results, const km_study *study, km_buffer *out) {
    km_page_begin(out, results, study, study->title);
    km_markup(out, "<h1>%s", study->title);
    km_page_marks(out, study->marks);
    km_markup(out, "</h1>\n<p class=\"soft\">%s</p>\n", study->about);
    km_page_alerts(out, study);
    km_page_findings(out, study);
    km_markup(out, "<div class=\"pair\">\n");
    KM_EACH(chart, study->charts) {
        km_chart_to_svg(chart, out);
    }
    km_markup(out, "</div>\n");
    KM_EACH(note, study->notes) {
        km_markup(out, "<p>%s</p>\n", note->text);
    }
    put_profiles(out, study);
    if (study->curves)
        km_markup(out, "<h2>Every point</h2>\n");
    KM_EACH(curve, study->curves) {
        put_curve(out, curve);
    }
    km_page_end(out);
}
