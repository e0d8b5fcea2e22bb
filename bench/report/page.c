// What the pages share.
#include "bench/report/page.h"

#include <stdio.h>

#include "bench/report/flamegraph.h"
#include "bench/results/metrics.h"

km_short_text km_point_stem(const km_curve *curve, const km_point *point) {
    size_t curve_number = 1, point_number = 1;
    for (const km_curve *before = curve->study->curves; before != curve; before = before->next)
        curve_number++;
    for (const km_point *before = curve->points; before != point; before = before->next)
        point_number++;
    km_short_text stem;
    snprintf(stem.text, sizeof stem.text, "%s.%zu.%zu", curve->study->id, curve_number, point_number);
    return stem;
}

void km_page_begin(km_buffer *out, const km_results *results, const km_study *study, const char *title) {
    km_markup(
        out,
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
        "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
        "<title>%s · Keymill bench</title><link rel=\"stylesheet\" href=\"style.css\"></head>\n<body><header><nav>"
        "<a class=\"brand\" href=\"index.html\">Keymill bench</a><a href=\"index.html\"%s>Overview</a>",
        title, study ? "" : " aria-current=page");
    KM_EACH(other, results->studies) {
        km_markup(out, "<a href=\"%s.html\"%s>%s</a>", other->id, other == study ? " aria-current=page" : "",
                  other->title);
    }
    km_markup(out, "</nav></header>\n<main>\n");
    if (!results->complete)
        km_markup(out, "<p class=\"alert\">This run ended early. It shows the rounds that were finished.</p>\n");
}

void km_page_end(km_buffer *out) {
    km_markup(out, "</main>\n<footer>Each figure is the median of its rounds, with its confidence interval. "
                   "Data: <a href=\"results.json\">results.json</a>, <a href=\"results.csv\">results.csv</a>, "
                   "<a href=\"summary.md\">summary.md</a>.</footer></body></html>\n");
}

void km_page_marks(km_buffer *out, unsigned marks) {
    for (unsigned i = 0; i < KM_MARK_COUNT; i++)
        if (marks >> i & 1)
            km_markup(out, " <span class=\"mark\">%s</span>", km_mark_names[i]);
}

void km_page_alerts(km_buffer *out, const km_study *study) {
    if (study->not_run)
        km_markup(out, "<p class=\"alert\">Not finished: %s</p>\n", study->not_run);
    KM_EACH(curve, study->curves) {
        KM_EACH(point, curve->points) {
            if (point->first_error)
                km_markup(out, "<p class=\"alert\">%f errors at %s, %s. The first: %s</p>\n",
                          km_point_total(point, &km_metric_errors), curve->name, point->label, point->first_error);
        }
    }
}

void km_page_findings(km_buffer *out, const km_study *study) {
    km_markup(out, "<div class=\"findings\">\n");
    KM_EACH(finding, study->findings) {
        if (finding->count == 0)
            continue;
        km_markup(out, "<div class=\"finding\"><div class=\"value\">%s",
                  km_format_value(finding->metric.unit, km_figure_estimate(finding).median).text);
        km_page_marks(out, study->marks | finding->marks);
        km_markup(out, "</div><div>%s</div><small>%s</small>", finding->metric.label, km_format_interval(finding).text);
        const char *outcome = km_figure_meets_goal(finding) ? "met" : "missed";
        if (finding->goal != 0)
            km_markup(out, "<small class=\"%s\">Goal %s: %s</small>", outcome, outcome, km_format_goal(finding).text);
        km_markup(out, "</div>\n");
    }
    km_markup(out, "</div>\n");
}

void km_page_shares(km_buffer *out, const km_profile *profile) {
    double shares[KM_AREA_COUNT];
    km_profile_shares(profile, shares);
    km_markup(out, "<div class=\"shares\">");
    for (size_t area = 0; area < KM_AREA_COUNT; area++) {
        km_short_text share = km_format_value(KM_UNIT_SHARE, shares[area]);
        km_markup(out, "<span style=\"width:%f%%;background:%s\" title=\"%s %s\">", shares[area] * 100,
                  km_area_colours[area], km_area_names[area], share.text);
        if (shares[area] >= 0.06)
            km_markup(out, "%s %s", shares[area] >= 0.16 ? km_area_names[area] : "", share.text);
        km_markup(out, "</span>");
    }
    km_markup(out, "</div>");
}
