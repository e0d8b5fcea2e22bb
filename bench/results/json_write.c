// Writing results.json.
#include "bench/results/results_json.h"

#include <inttypes.h>

#include "bench/results/profile.h"
#include "common/formats/json.h"

static void put_optional(km_buffer *out, const char *name, const char *text) {
    if (text)
        km_json_put_text(out, name, text);
}

static void put_marks(km_buffer *out, unsigned marks) {
    if (!marks)
        return;
    km_json_begin_array(out, "marks");
    for (unsigned i = 0; i < KM_MARK_COUNT; i++)
        if (marks >> i & 1)
            km_json_put_text(out, NULL, km_mark_names[i]);
    km_json_end_array(out);
}

static void put_figures(km_buffer *out, const char *name, const km_figure *figures) {
    km_json_begin_object(out, name);
    KM_EACH(figure, figures) {
        km_estimate estimate = km_figure_estimate(figure);
        km_json_begin_object(out, figure->metric.name);
        km_json_put_text(out, "label", figure->metric.label);
        km_json_put_text(out, "unit", km_unit_names[figure->metric.unit]);
        km_json_put_text(out, "better", km_better_names[figure->metric.better]);
        put_marks(out, figure->marks);
        if (figure->goal != 0)
            km_json_put_double(out, "goal", figure->goal);
        km_json_put_double(out, "median", estimate.median);
        km_json_put_double(out, "low", estimate.low);
        km_json_put_double(out, "high", estimate.high);
        km_json_put_double(out, "confidence", estimate.confidence);
        km_json_begin_array(out, "rounds");
        for (size_t i = 0; i < figure->count; i++)
            km_json_put_double(out, NULL, figure->rounds[i]);
        km_json_end_array(out);
        km_json_end_object(out);
    }
    km_json_end_object(out);
}

static void put_histogram(km_buffer *out, const km_histogram *histogram) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t i = 0; i < KM_HISTOGRAM_BUCKETS; i++)
        if (histogram->counts[i] > 0)
            km_buffer_printf(&text, "%s%" PRIu64 ":%" PRIu64, text.len ? " " : "", km_histogram_bucket_ns(i),
                             histogram->counts[i]);
    km_json_put_string(out, "latency_ns", km_buffer_span(&text));
}

static void put_profiles(km_buffer *out, const km_profile *profiles) {
    km_json_begin_object(out, "profiles");
    KM_EACH(profile, profiles) {
        double shares[KM_AREA_COUNT];
        km_json_begin_object(out, profile->role);
        km_json_put_uint(out, "samples", km_profile_shares(profile, shares));
        km_json_begin_object(out, "shares");
        for (size_t area = 0; area < KM_AREA_COUNT; area++)
            km_json_put_double(out, km_area_names[area], shares[area]);
        km_json_end_object(out);
        km_json_put_text(out, "stacks", profile->stacks);
        km_json_end_object(out);
    }
    km_json_end_object(out);
}

static void put_curve(km_buffer *out, const km_curve *curve) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "name", curve->name);
    put_marks(out, curve->marks);
    put_optional(out, "verdict", curve->verdict);
    km_json_begin_array(out, "points");
    KM_EACH(point, curve->points) {
        km_json_begin_object(out, NULL);
        km_json_put_text(out, "label", point->label);
        km_json_put_double(out, "x", point->x);
        put_marks(out, point->marks);
        put_optional(out, "bound", point->bound);
        put_optional(out, "bound_thread", point->bound_thread);
        put_optional(out, "first_error", point->first_error);
        put_figures(out, "figures", point->figures);
        if (point->latency)
            put_histogram(out, point->latency);
        if (point->profiles)
            put_profiles(out, point->profiles);
        km_json_end_object(out);
    }
    km_json_end_array(out);
    km_json_end_object(out);
}

static void put_chart(km_buffer *out, const km_chart *chart) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "title", chart->title);
    put_optional(out, "x_label", chart->x_label);
    km_json_put_bool(out, "log_x", chart->log_x);
    km_json_put_bool(out, "log_y", chart->log_y);
    km_json_begin_array(out, "lines");
    KM_EACH(line, chart->lines) {
        km_json_begin_object(out, NULL);
        km_json_put_text(out, "curve", line->curve->name);
        km_json_put_text(out, "figure", line->metric);
        km_json_put_text(out, "label", line->label);
        km_json_put_bool(out, "reference", line->style == KM_LINE_REFERENCE);
        km_json_end_object(out);
    }
    km_json_end_array(out);
    km_json_end_object(out);
}

static void put_study(km_buffer *out, const km_study *study) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "id", study->id);
    km_json_put_text(out, "title", study->title);
    km_json_put_text(out, "about", study->about);
    put_marks(out, study->marks);
    put_optional(out, "not_run", study->not_run);
    put_figures(out, "findings", study->findings);
    km_json_begin_array(out, "notes");
    KM_EACH(note, study->notes) {
        km_json_put_text(out, NULL, note->text);
    }
    km_json_end_array(out);
    km_json_begin_array(out, "curves");
    KM_EACH(curve, study->curves) {
        put_curve(out, curve);
    }
    km_json_end_array(out);
    km_json_begin_array(out, "charts");
    KM_EACH(chart, study->charts) {
        put_chart(out, chart);
    }
    km_json_end_array(out);
    km_json_end_object(out);
}

void km_results_to_json(const km_results *results, km_buffer *out) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "format", KM_RESULTS_FORMAT);
    km_json_put_int(out, "version", KM_RESULTS_VERSION);
    km_json_put_bool(out, "complete", results->complete);
    km_json_begin_object(out, "facts");
    KM_EACH(fact, results->facts) {
        km_json_put_text(out, fact->name, fact->text);
    }
    km_json_end_object(out);
    km_json_begin_array(out, "studies");
    KM_EACH(study, results->studies) {
        put_study(out, study);
    }
    km_json_end_array(out);
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}
