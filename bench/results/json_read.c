// Reading results.json. The file may come from anywhere: what names a file of the report is checked, all other text is
// only ever printed escaped, and medians and intervals are worked out again from the rounds.
#include "bench/results/results_json.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utlist.h>

#include "bench/results/profile.h"
#include "common/formats/json.h"
#include "common/system/file.h"

enum { MAX_LIST_ITEMS = 500, MAX_POINTS = 2000 };

typedef struct {
    km_results *results;
    size_t points;
} reader;

static const char *optional_text(const km_json *object, const char *name) {
    return (const char *)km_json_string(km_json_get(object, name)).data;
}

static KM_RESULT read_text(const km_json *object, const char *name, const char **out) {
    *out = optional_text(object, name);
    return *out ? KM_SUCCESS : km_fail(KM_INVALID, "a \"%s\" is missing or is not text", name);
}

static KM_RESULT read_number(const km_json *value, const char *what, double *out) {
    *out = km_json_is(value, KM_JSON_NUMBER) ? strtod((const char *)value->text.data, NULL) : NAN;
    return fabs(*out) <= 1e30 ? KM_SUCCESS : km_fail(KM_INVALID, "%s is not a number in range", what);
}

// A list that is absent is empty.
static KM_RESULT read_list(const km_json *object, const char *name, km_json_kind kind, const km_json **out) {
    *out = km_json_get(object, name);
    if (*out && (*out)->kind != kind)
        return km_fail(KM_INVALID, "\"%s\" is not an %s", name, kind == KM_JSON_ARRAY ? "array" : "object");
    if (*out && (*out)->count > MAX_LIST_ITEMS)
        return km_fail(KM_INVALID, "\"%s\" has over %d items", name, MAX_LIST_ITEMS);
    return KM_SUCCESS;
}

static KM_RESULT read_choice(const km_json *value, const char *what, const char *const *names, unsigned count,
                             unsigned *out) {
    for (*out = 0; *out < count; ++*out)
        if (km_span_is(km_json_string(value), names[*out]))
            return KM_SUCCESS;
    return km_fail(KM_INVALID, "'%.*s' is no %s that this version knows", KM_SHOW(km_json_string(value)), what);
}

static KM_RESULT read_marks(const km_json *object, unsigned *marks) {
    const km_json *list = NULL;
    KM_TRY(read_list(object, "marks", KM_JSON_ARRAY, &list));
    KM_JSON_EACH(item, list) {
        unsigned mark = 0;
        KM_TRY(read_choice(item, "mark", km_mark_names, KM_MARK_COUNT, &mark));
        *marks |= 1U << mark;
    }
    return KM_SUCCESS;
}

static KM_RESULT check_id(const char *id) {
    size_t len = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (len == 0 || len > KM_MAX_ID_BYTES || id[len] || id[0] == '-' || strcmp(id, "index") == 0)
        return km_fail(KM_INVALID, "'%.70s' cannot name a page: use lower-case letters, digits and '-'", id);
    return KM_SUCCESS;
}

static KM_RESULT read_figure(km_arena *arena, const km_json *object, km_figure **list) {
    km_metric metric = {.name = (const char *)object->name.data};
    unsigned unit = 0, better = 0;
    KM_TRY(read_text(object, "label", &metric.label));
    KM_TRY(read_choice(km_json_get(object, "unit"), "unit", km_unit_names, KM_UNIT_LIMIT, &unit));
    KM_TRY(read_choice(km_json_get(object, "better"), "direction", km_better_names, KM_BETTER_LIMIT, &better));
    metric.unit = (km_unit)unit;
    metric.better = (km_better)better;
    km_figure *figure = km_figure_append(arena, list, &metric);
    KM_TRY(read_marks(object, &figure->marks));
    if (km_json_get(object, "goal"))
        KM_TRY(read_number(km_json_get(object, "goal"), "a goal", &figure->goal));
    const km_json *rounds = km_json_get(object, "rounds");
    if (!km_json_is(rounds, KM_JSON_ARRAY) || rounds->count > KM_MAX_ROUNDS)
        return km_fail(KM_INVALID, "a figure needs an array of at most %d \"rounds\"", KM_MAX_ROUNDS);
    KM_JSON_EACH(round, rounds) {
        double value = 0;
        KM_TRY(read_number(round, "a round", &value));
        km_figure_add(figure, value);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_figures(km_arena *arena, const km_json *object, const char *name, km_figure **list) {
    const km_json *figures = NULL;
    KM_TRY(read_list(object, name, KM_JSON_OBJECT, &figures));
    KM_JSON_EACH(figure, figures) {
        KM_TRY(read_figure(arena, figure, list));
    }
    return KM_SUCCESS;
}

static KM_RESULT read_histogram(km_span text, km_point *point) {
    while (text.len > 0) {
        km_span pair = km_span_split(&text, ' ');
        uint64_t ns = 0, count = 0;
        if (!km_span_to_u64(km_span_split(&pair, ':'), &ns) || !km_span_to_u64(pair, &count))
            return km_fail(KM_INVALID, "\"latency_ns\" is not a list of NANOSECONDS:COUNT");
        if (!point->latency)
            point->latency = KM_ARENA_NEW(point->study->arena, km_histogram, 1);
        point->latency->counts[km_histogram_bucket(ns)] += count;
    }
    return KM_SUCCESS;
}

static KM_RESULT read_profiles(const km_json *object, km_point *point) {
    const km_json *profiles = NULL;
    KM_TRY(read_list(object, "profiles", KM_JSON_OBJECT, &profiles));
    KM_JSON_EACH(item, profiles) {
        const char *stacks = NULL;
        KM_TRY(check_id((const char *)item->name.data));
        KM_TRY(read_text(item, "stacks", &stacks));
        km_profile *profile = KM_ARENA_NEW(point->study->arena, km_profile, 1);
        profile->role = km_arena_text(point->study->arena, item->name);
        profile->stacks = km_arena_text(point->study->arena, km_span_of(stacks));
        LL_APPEND(point->profiles, profile);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_point(reader *self, const km_json *object, km_curve *curve) {
    if (++self->points > MAX_POINTS)
        return km_fail(KM_INVALID, "it has over %d points", MAX_POINTS);
    const char *label = NULL;
    double x = 0;
    KM_TRY(read_text(object, "label", &label));
    KM_TRY(read_number(km_json_get(object, "x"), "a point's \"x\"", &x));
    km_point *point = km_curve_point(curve, x, "%s", label);
    km_arena *arena = curve->study->arena;
    point->bound = km_results_text(arena, optional_text(object, "bound"));
    point->bound_thread = km_results_text(arena, optional_text(object, "bound_thread"));
    point->first_error = km_results_text(arena, optional_text(object, "first_error"));
    KM_TRY(read_marks(object, &point->marks));
    KM_TRY(read_figures(arena, object, "figures", &point->figures));
    KM_TRY(read_histogram(km_json_string(km_json_get(object, "latency_ns")), point));
    return read_profiles(object, point);
}

static KM_RESULT read_curve(reader *self, const km_json *object, km_study *study) {
    const char *name = NULL;
    const km_json *points = NULL;
    KM_TRY(read_text(object, "name", &name));
    KM_TRY(read_list(object, "points", KM_JSON_ARRAY, &points));
    km_curve *curve = km_study_curve(study, name);
    curve->verdict = km_results_text(study->arena, optional_text(object, "verdict"));
    KM_TRY(read_marks(object, &curve->marks));
    KM_JSON_EACH(point, points) {
        KM_TRY(read_point(self, point, curve));
    }
    return KM_SUCCESS;
}

static KM_RESULT read_chart(const km_json *object, km_study *study) {
    const char *title = NULL;
    const km_json *lines = NULL;
    KM_TRY(read_text(object, "title", &title));
    KM_TRY(read_list(object, "lines", KM_JSON_ARRAY, &lines));
    km_chart *chart = km_study_chart(study, title, optional_text(object, "x_label"));
    chart->log_x = km_json_true(km_json_get(object, "log_x"));
    chart->log_y = km_json_true(km_json_get(object, "log_y"));
    KM_JSON_EACH(item, lines) {
        const char *curve_name = NULL;
        km_metric metric = {0};
        KM_TRY(read_text(item, "curve", &curve_name));
        KM_TRY(read_text(item, "figure", &metric.name));
        const km_curve *curve = km_study_find_curve(study, curve_name);
        if (!curve)
            return km_fail(KM_INVALID, "a chart draws the curve '%.60s', which its study lacks", curve_name);
        km_line *line = km_chart_line(chart, curve, &metric, optional_text(item, "label"));
        line->style = km_json_true(km_json_get(item, "reference")) ? KM_LINE_REFERENCE : KM_LINE_MEASURED;
    }
    return KM_SUCCESS;
}

static KM_RESULT read_study(reader *self, const km_json *object) {
    const char *id = NULL, *title = NULL, *about = NULL;
    const km_json *notes = NULL, *curves = NULL, *charts = NULL;
    KM_TRY(read_text(object, "id", &id));
    KM_TRY(check_id(id));
    if (km_results_find_study(self->results, id))
        return km_fail(KM_INVALID, "two studies have the id '%s'", id);
    KM_TRY(read_text(object, "title", &title));
    KM_TRY(read_text(object, "about", &about));
    KM_TRY(read_list(object, "notes", KM_JSON_ARRAY, &notes));
    KM_TRY(read_list(object, "curves", KM_JSON_ARRAY, &curves));
    KM_TRY(read_list(object, "charts", KM_JSON_ARRAY, &charts));
    km_study *study = km_results_study(self->results, id, title, about);
    study->not_run = km_results_text(study->arena, optional_text(object, "not_run"));
    KM_TRY(read_marks(object, &study->marks));
    KM_TRY(read_figures(study->arena, object, "findings", &study->findings));
    KM_JSON_EACH(note, notes) {
        if (note->kind == KM_JSON_STRING)
            km_study_note(study, "%s", (const char *)note->text.data);
    }
    KM_JSON_EACH(curve, curves) {
        KM_TRY(read_curve(self, curve, study));
    }
    KM_JSON_EACH(chart, charts) {
        KM_TRY(read_chart(chart, study));
    }
    return KM_SUCCESS;
}

static KM_RESULT read_results(const km_json *root, km_results *results) {
    int64_t version = 0;
    if (!km_span_is(km_json_string(km_json_get(root, "format")), KM_RESULTS_FORMAT) ||
        !km_json_to_i64(km_json_get(root, "version"), &version))
        return km_fail(KM_INVALID, "it is not the results.json of a sweep or an experiment");
    if (version != KM_RESULTS_VERSION)
        return km_fail(KM_INVALID, "it has format version %lld, and this keymill-bench reads version %d",
                       (long long)version, KM_RESULTS_VERSION);
    const km_json *facts = NULL, *studies = NULL;
    KM_TRY(read_list(root, "facts", KM_JSON_OBJECT, &facts));
    KM_TRY(read_list(root, "studies", KM_JSON_ARRAY, &studies));
    results->complete = km_json_true(km_json_get(root, "complete"));
    KM_JSON_EACH(fact, facts) {
        if (fact->kind == KM_JSON_STRING)
            km_results_fact(results, (const char *)fact->name.data, (const char *)fact->text.data);
    }
    reader self = {.results = results};
    KM_JSON_EACH(study, studies) {
        KM_TRY(read_study(&self, study));
    }
    return KM_SUCCESS;
}

km_status km_results_from_json(km_span text, const char *what, km_results *results) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *root = NULL;
    KM_TRY(km_json_parse(text, what, &arena, &root));
    km_status status = read_results(root, results);
    return status.code == KM_OK ? status : km_fail(status.code, "cannot read %.100s: %s", what, status.message);
}

km_status km_results_load(const char *path, km_results *results) {
    struct stat about;
    if (stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        path = km_arena_printf(&results->arena, "%s/results.json", path);
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, KM_JSON_MAX_BYTES, &text));
    return km_results_from_json(km_buffer_span(&text), path, results);
}
