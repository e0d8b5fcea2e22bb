// Building and reading the model.
#include "bench/results/results.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

#include "common/base/utf8.h"

enum { MAX_FORMATTED_BYTES = 2048 };

const char *const km_mark_names[KM_MARK_COUNT] = {"modelled", "emulated", "projected", "oversubscribed", "one host"};
const char *const km_unit_names[KM_UNIT_LIMIT] = {"count", "per_second", "microseconds", "seconds",
                                                  "bytes", "ratio",      "share"};
const char *const km_better_names[KM_BETTER_LIMIT] = {"neither", "higher", "lower"};

char *km_results_text(km_arena *arena, const char *text) {
    if (!text)
        return NULL;
    char *copy = km_arena_text(arena, km_span_of(text));
    km_utf8_make_printable(copy);
    return copy;
}

void km_results_free(km_results *results) {
    km_arena_free(&results->arena);
    *results = (km_results){0};
}

static km_note *new_note(km_arena *arena, const char *name, const char *text) {
    km_note *note = KM_ARENA_NEW(arena, km_note, 1);
    *note = (km_note){.name = km_results_text(arena, name), .text = km_results_text(arena, text)};
    return note;
}

void km_results_fact(km_results *results, const char *name, const char *text) {
    km_note *fact = new_note(&results->arena, name, text);
    LL_APPEND(results->facts, fact);
}

km_study *km_results_study(km_results *results, const char *id, const char *title, const char *about) {
    km_arena *arena = &results->arena;
    km_study *study = KM_ARENA_NEW(arena, km_study, 1);
    *study = (km_study){.arena = arena,
                        .id = km_results_text(arena, id),
                        .title = km_results_text(arena, title),
                        .about = km_results_text(arena, about)};
    LL_APPEND(results->studies, study);
    return study;
}

const char *km_results_find_fact(const km_results *results, const char *name) {
    KM_EACH(fact, results->facts) {
        if (strcmp(fact->name, name) == 0)
            return fact->text;
    }
    return "unknown";
}

const km_study *km_results_find_study(const km_results *results, const char *id) {
    KM_EACH(study, results->studies) {
        if (strcmp(study->id, id) == 0)
            return study;
    }
    return NULL;
}

const km_curve *km_study_find_curve(const km_study *study, const char *name) {
    KM_EACH(curve, study->curves) {
        if (strcmp(curve->name, name) == 0)
            return curve;
    }
    return NULL;
}

void km_study_note(km_study *study, const char *format, ...) {
    char text[MAX_FORMATTED_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    km_note *note = new_note(study->arena, NULL, text);
    LL_APPEND(study->notes, note);
}

km_curve *km_study_curve(km_study *study, const char *name) {
    km_curve *curve = KM_ARENA_NEW(study->arena, km_curve, 1);
    *curve = (km_curve){.study = study, .name = km_results_text(study->arena, name)};
    LL_APPEND(study->curves, curve);
    return curve;
}

km_chart *km_study_chart(km_study *study, const char *title, const char *x_label) {
    km_chart *chart = KM_ARENA_NEW(study->arena, km_chart, 1);
    *chart = (km_chart){.study = study,
                        .title = km_results_text(study->arena, title),
                        .x_label = km_results_text(study->arena, x_label)};
    LL_APPEND(study->charts, chart);
    return chart;
}

km_figure *km_figure_append(km_arena *arena, km_figure **list, const km_metric *metric) {
    km_figure *figure = KM_ARENA_NEW(arena, km_figure, 1);
    figure->metric = *metric;
    figure->metric.name = km_results_text(arena, metric->name);
    figure->metric.label = km_results_text(arena, metric->label);
    LL_APPEND(*list, figure);
    return figure;
}

km_figure *km_study_finding(km_study *study, const km_metric *metric, double goal) {
    km_figure *finding = km_figure_append(study->arena, &study->findings, metric);
    finding->goal = goal;
    return finding;
}

km_figure *km_study_ratio(km_study *study, const km_metric *metric, double goal, const km_figure *over,
                          const km_figure *under) {
    km_figure *finding = km_study_finding(study, metric, goal);
    for (size_t i = 0; over && under && i < KM_MIN(over->count, under->count); i++)
        km_figure_add(finding, over->rounds[i] / under->rounds[i]);
    return finding;
}

km_figure *km_study_copy_finding(km_study *study, const km_metric *metric, const km_figure *figure) {
    km_figure *finding = km_study_finding(study, metric, 0);
    for (size_t i = 0; figure && i < figure->count; i++)
        km_figure_add(finding, figure->rounds[i]);
    return finding;
}

km_point *km_curve_point(km_curve *curve, double x, const char *format, ...) {
    char label[MAX_FORMATTED_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label, sizeof label, format, arguments);
    va_end(arguments);
    km_point *point = KM_ARENA_NEW(curve->study->arena, km_point, 1);
    *point = (km_point){.study = curve->study, .label = km_results_text(curve->study->arena, label), .x = x};
    LL_APPEND(curve->points, point);
    return point;
}

km_line *km_chart_line(km_chart *chart, const km_curve *curve, const km_metric *metric, const char *label) {
    km_arena *arena = chart->study->arena;
    km_line *line = KM_ARENA_NEW(arena, km_line, 1);
    *line = (km_line){.curve = curve,
                      .metric = km_results_text(arena, metric->name),
                      .label = label ? km_results_text(arena, label) : curve->name};
    LL_APPEND(chart->lines, line);
    return line;
}

const km_figure *km_figure_find(const km_figure *list, const char *name) {
    KM_EACH(figure, list) {
        if (strcmp(figure->metric.name, name) == 0)
            return figure;
    }
    return NULL;
}

const km_figure *km_point_figure(const km_point *point, const km_metric *metric) {
    return km_figure_find(point->figures, metric->name);
}

km_figure *km_point_add(km_point *point, const km_metric *metric, double value) {
    km_figure *figure = (km_figure *)km_point_figure(point, metric);
    if (!figure)
        figure = km_figure_append(point->study->arena, &point->figures, metric);
    km_figure_add(figure, value);
    return figure;
}

double km_point_median(const km_point *point, const km_metric *metric) {
    return km_figure_estimate(km_point_figure(point, metric)).median;
}

double km_point_total(const km_point *point, const km_metric *metric) {
    const km_figure *figure = km_point_figure(point, metric);
    double total = 0;
    for (size_t i = 0; figure && i < figure->count; i++)
        total += figure->rounds[i];
    return total;
}

void km_figure_add(km_figure *figure, double value) {
    if (isfinite(value) && figure->count < KM_MAX_ROUNDS)
        figure->rounds[figure->count++] = value;
}

km_estimate km_figure_estimate(const km_figure *figure) {
    return figure ? km_estimate_of(figure->rounds, figure->count) : km_estimate_of(NULL, 0);
}
