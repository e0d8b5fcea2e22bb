// What a run measured: the one model behind results.json, the CSV, the report and `compare`.
//
// results > studies (an operation of a sweep, or an experiment) > curves > points > figures > one value a round.
// Everything lives in the results' arena, and text is copied into it. Lists keep their order.
#pragma once

#include "bench/stats/estimate.h"
#include "bench/stats/histogram.h"
#include "common/base/arena.h"

// What a reader must know about a figure. Marks are printed wherever it appears; those of a study or a curve hold for
// all that is in it.
enum {
    KM_MARK_MODELLED = 1 << 0,
    KM_MARK_EMULATED = 1 << 1,
    KM_MARK_PROJECTED = 1 << 2,
    KM_MARK_OVERSUBSCRIBED = 1 << 3, // More workers, or workers and front threads, than cores.
    KM_MARK_ONE_HOST = 1 << 4,       // Nodes that share one host's cores.
    KM_MARK_COUNT = 5,
};
extern const char *const km_mark_names[KM_MARK_COUNT];

typedef enum {
    KM_UNIT_COUNT,
    KM_UNIT_PER_SECOND,
    KM_UNIT_MICROSECONDS,
    KM_UNIT_SECONDS,
    KM_UNIT_BYTES,
    KM_UNIT_RATIO, // Printed as "1.9x".
    KM_UNIT_SHARE, // 0.25 is printed as "25%".
    KM_UNIT_LIMIT,
} km_unit;
extern const char *const km_unit_names[KM_UNIT_LIMIT];

// Which way is better. `compare` judges only figures that have a direction.
typedef enum { KM_BETTER_NEITHER, KM_BETTER_HIGHER, KM_BETTER_LOWER, KM_BETTER_LIMIT } km_better;
extern const char *const km_better_names[KM_BETTER_LIMIT];

// A kind of figure. metrics.h has the standard ones; an experiment may define more.
typedef struct {
    const char *name; // For scripts: "ops_per_second".
    const char *label;
    km_unit unit;
    km_better better;
} km_metric;

typedef struct km_figure {
    struct km_figure *next;
    km_metric metric;
    unsigned marks;
    double goal; // What a finding should reach, or stay under if lower is better. 0 for none.
    size_t count;
    double rounds[KM_MAX_ROUNDS];
} km_figure;

typedef struct km_point {
    struct km_point *next;
    struct km_study *study;
    const char *label; // "4 workers", "gRPC".
    double x;
    unsigned marks;
    km_figure *figures;
    km_histogram *latency;       // Of all rounds together. May be NULL.
    struct km_profile *profiles; // One for each role that was profiled.
    const char *bound;           // What limited it. May be NULL.
    const char *bound_thread;    // Which of a coordinator's threads that was. May be NULL.
    const char *first_error;     // May be NULL.
} km_point;

typedef struct km_curve {
    struct km_curve *next;
    struct km_study *study;
    const char *name; // Unique in its study.
    unsigned marks;
    const char *verdict; // May be NULL.
    km_point *points;
} km_curve;

typedef enum { KM_LINE_MEASURED, KM_LINE_REFERENCE } km_line_style;

// One figure along one curve.
typedef struct km_line {
    struct km_line *next;
    const km_curve *curve;
    const char *metric;
    const char *label;
    km_line_style style; // A reference is dashed, and has no error bars.
} km_line;

typedef struct km_chart {
    struct km_chart *next;
    struct km_study *study;
    const char *title;
    const char *x_label; // NULL draws a bar for each point.
    bool log_x, log_y;
    km_line *lines;
} km_chart;

typedef struct km_note {
    struct km_note *next;
    const char *name; // NULL for a note of a study.
    const char *text;
} km_note;

typedef struct km_study {
    struct km_study *next;
    km_arena *arena;
    const char *id; // Lower-case letters, digits and '-'. It names files.
    const char *title;
    const char *about;
    unsigned marks;
    const char *not_run; // Why it was skipped or did not finish. NULL if it finished.
    km_figure *findings; // The headline figures.
    km_curve *curves;
    km_chart *charts; // The first is also shown in the overview.
    km_note *notes;
} km_study;

typedef struct {
    km_arena arena;
    bool complete;
    km_note *facts; // The machine, versions, commit and command.
    km_study *studies;
} km_results;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `item` is being declared.
#define KM_EACH(item, list) for (__typeof__(&*(list)) item = (list); (item); (item) = (item)->next)

// A copy in which control characters and malformed bytes are '?'. NULL stays NULL.
char *km_results_text(km_arena *arena, const char *text);
void km_results_free(km_results *results);
void km_results_fact(km_results *results, const char *name, const char *text);
km_study *km_results_study(km_results *results, const char *id, const char *title, const char *about);
// "unknown" if there is none.
const char *km_results_find_fact(const km_results *results, const char *name);
// Both give NULL if there is none.
const km_study *km_results_find_study(const km_results *results, const char *id);
const km_curve *km_study_find_curve(const km_study *study, const char *name);

void km_study_note(km_study *study, const char *format, ...) __attribute__((format(printf, 2, 3)));
km_curve *km_study_curve(km_study *study, const char *name);
km_chart *km_study_chart(km_study *study, const char *title, const char *x_label);
// An empty finding, to be filled with km_figure_add.
km_figure *km_study_finding(km_study *study, const km_metric *metric, double goal);
// A finding that is `over` divided by `under`, round by round. It stays empty if either is NULL.
km_figure *km_study_ratio(km_study *study, const km_metric *metric, double goal, const km_figure *over,
                          const km_figure *under);
// A finding that repeats a point's figure, which may be NULL.
km_figure *km_study_copy_finding(km_study *study, const km_metric *metric, const km_figure *figure);

km_point *km_curve_point(km_curve *curve, double x, const char *format, ...) __attribute__((format(printf, 3, 4)));
// A NULL label is the curve's name.
km_line *km_chart_line(km_chart *chart, const km_curve *curve, const km_metric *metric, const char *label);

// Adds one round's value, and the figure if it is new.
km_figure *km_point_add(km_point *point, const km_metric *metric, double value);
// NULL if the point has no such figure.
const km_figure *km_point_figure(const km_point *point, const km_metric *metric);
const km_figure *km_figure_find(const km_figure *list, const char *name);
// NAN if the point has no such figure.
double km_point_median(const km_point *point, const km_metric *metric);
// The sum over its rounds.
double km_point_total(const km_point *point, const km_metric *metric);

km_figure *km_figure_append(km_arena *arena, km_figure **list, const km_metric *metric);
// A value that is not finite is left out.
void km_figure_add(km_figure *figure, double value);
// Every field is NAN if the figure is NULL or empty.
km_estimate km_figure_estimate(const km_figure *figure);
