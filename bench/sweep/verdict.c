// Verdicts and projections.
#include "bench/sweep/verdict.h"

#include <math.h>

#include "bench/report/format.h"
#include "bench/results/metrics.h"
#include "bench/results/noise.h"
#include "bench/stats/usl.h"

// A closed loop leaves small gaps between frames, so even a part that limits it is not busy all of the time.
#define SATURATED 0.85
// A fit that misses a point by more than this describes something else.
#define WORST_ACCEPTED_MISS 0.15
enum { MAX_FITTED_POINTS = 64 };

typedef struct {
    const char *bound, *thread;
    const char *phrase;
    const char *remedy;
} limit;

static const limit by_workers = {
    .bound = "workers", .phrase = "the workers", .remedy = "More workers, each with a core, would raise it."};
static const limit by_waits = {
    .bound = "workers",
    .phrase = "the workers",
    .remedy = "No process is out of CPU, but calls spend most of their time waiting for a worker."};
static const limit by_front_threads = {
    .bound = "coordinator",
    .thread = "front thread",
    .phrase = "a front thread",
    .remedy = "More front threads would raise it, if the clients have a connection for each."};
static const limit by_shared_loop = {.bound = "coordinator",
                                     .thread = "loop",
                                     .phrase = "the loop that runs both the fronts and the pipeline",
                                     .remedy =
                                         "More front threads, each with a core, would take the fronts' work off it."};
static const limit by_pipeline = {.bound = "coordinator",
                                  .thread = "loop",
                                  .phrase = "the pipeline's loop",
                                  .remedy = "Another coordinator would raise it; more front threads would not."};
static const limit by_link = {.bound = "coordinator",
                              .thread = "worker link",
                              .phrase = "the coordinator's end of the worker link",
                              .remedy = "Another coordinator would raise it; more front threads would not."};
static const limit by_background = {.bound = "coordinator",
                                    .thread = "background thread",
                                    .phrase = "the coordinator's audit, log or database thread",
                                    .remedy = "Another coordinator would raise it; more front threads would not."};
static const limit by_unseen_thread = {
    .bound = "coordinator",
    .phrase = "the coordinator",
    .remedy = "That is a guess from its total CPU time, since its threads cannot be seen from here. If 'top -H' shows "
              "a full km-front thread, add front threads; for any other, add a coordinator."};
static const limit by_generator = {.bound = "load generator",
                                   .phrase = "the load generator",
                                   .remedy = "The cluster has room: drive it from more client processes."};
static const limit by_depth = {.bound = "load generator",
                               .phrase = "the load generator",
                               .remedy =
                                   "Nothing is saturated: there are too few requests in flight to fill the cluster."};
static const limit by_cores = {.bound = "cores",
                               .phrase = "the number of cores",
                               .remedy =
                                   "The processes compete for this machine's cores, so more of them cannot help."};
static const limit by_others = {.bound = "cores",
                                .phrase = "the number of cores",
                                .remedy = "Other programs took much of them: measure again on a quiet machine."};

// The parts that can each use one core at most.
static const struct {
    const km_metric *busy;
    const char *words;
    const limit *when_full;
} parts[] = {
    {&km_metric_worker_busy, "workers busy", &by_workers},
    {&km_metric_front_thread_busy, "front thread", &by_front_threads},
    {&km_metric_loop_thread_busy, "loop", &by_pipeline},
    {&km_metric_link_thread_busy, "worker link", &by_link},
    {&km_metric_background_thread_busy, "background thread", &by_background},
    {&km_metric_generator_thread_busy, "generator's thread", &by_generator},
};

static const limit *find_full_part(const km_point *point) {
    const limit *found = NULL;
    double busiest = SATURATED;
    for (size_t i = 0; i < KM_COUNT(parts); i++) {
        double busy = km_point_median(point, parts[i].busy);
        if (busy >= busiest) {
            busiest = busy;
            found = parts[i].when_full;
        }
    }
    return found == &by_pipeline && !km_point_figure(point, &km_metric_front_thread_busy) ? &by_shared_loop : found;
}

// A figure that was not recorded is NAN, and fails every test below.
static const limit *find_limit(const km_point *point) {
    if (isnan(km_point_median(point, &km_metric_worker_busy)))
        return NULL;
    const limit *full = find_full_part(point);
    if (full)
        return full;

    if (!km_point_figure(point, &km_metric_loop_thread_busy) &&
        km_point_median(point, &km_metric_coordinator_busy) >= SATURATED)
        return &by_unseen_thread;
    if (km_point_median(point, &km_metric_machine_busy) >= SATURATED)
        return km_point_is_noisy(point) ? &by_others : &by_cores;
    bool waiting = km_point_median(point, &km_metric_queue_wait) > km_point_median(point, &km_metric_p50) / 2;
    return waiting ? &by_waits : &by_depth;
}

static void append_figure(km_buffer *text, const km_point *point, const km_metric *metric, const char *words) {
    double value = km_point_median(point, metric);
    if (!isnan(value))
        km_buffer_printf(text, "%s %s %s", metric == parts[0].busy ? "" : ",", words,
                         km_format_value(metric->unit, value).text);
}

static void append_evidence(km_buffer *text, const km_point *point) {
    km_buffer_printf(text, " At %s:", point->label);
    for (size_t i = 0; i < KM_COUNT(parts); i++)
        append_figure(text, point, parts[i].busy, parts[i].words);
    append_figure(text, point, &km_metric_coordinator_busy, "whole coordinator");
    append_figure(text, point, &km_metric_machine_busy, "all cores");
    append_figure(text, point, &km_metric_queue_wait, "wait for a worker");
}

void km_curve_judge(km_curve *curve) {
    KM_AUTO(km_buffer) text = {0};
    const km_point *last = NULL;
    const limit *last_limit = NULL;
    KM_EACH(point, curve->points) {
        const limit *found = find_limit(point);
        if (!found)
            continue;
        point->bound = found->bound;
        point->bound_thread = found->thread;
        if (!last_limit)
            km_buffer_printf(&text, "Bound by %s", found->phrase);
        else if (strcmp(found->phrase, last_limit->phrase) != 0)
            km_buffer_printf(&text, " at %s, then by %s", last->label, found->phrase);
        last = point;
        last_limit = found;
    }
    if (!last)
        return;
    km_buffer_printf(&text, ". %s", last_limit->remedy);
    append_evidence(&text, last);
    km_buffer_append_byte(&text, '.');
    curve->verdict = km_results_text(curve->study->arena, km_buffer_text(&text));
}

// Fits the law to one round's throughputs, or to their medians if `round` is past the last.
static bool fit_round(const km_curve *curve, size_t round, km_usl *law, double *largest) {
    double n[MAX_FITTED_POINTS], throughput[MAX_FITTED_POINTS];
    size_t count = 0;
    KM_EACH(point, curve->points) {
        const km_figure *figure = km_point_figure(point, &km_metric_throughput);
        if (!figure || point->marks & KM_MARK_OVERSUBSCRIBED || count == MAX_FITTED_POINTS)
            continue;
        *largest = point->x;
        n[count] = point->x;
        throughput[count++] = round < figure->count ? figure->rounds[round] : km_figure_estimate(figure).median;
    }
    return km_usl_fit(n, throughput, count, law);
}

void km_curve_project(km_curve *curve, km_chart *chart) {
    static const km_metric fitted = {"usl_ops_per_second", "Throughput", KM_UNIT_PER_SECOND, 0};
    static const km_metric contention = {"usl_contention", "Scalability law: serial share", KM_UNIT_SHARE, 0};
    static const km_metric peak = {"usl_peak_workers", "Scalability law: workers at the peak", KM_UNIT_COUNT, 0};
    km_study *study = curve->study;
    km_usl law;
    double largest = 0;
    if (!fit_round(curve, KM_MAX_ROUNDS, &law, &largest)) {
        km_study_note(study,
                      "The Universal Scalability Law was not fitted: it needs %d worker counts that are not "
                      "oversubscribed.",
                      KM_USL_MIN_POINTS);
        return;
    }
    if (law.worst_miss > WORST_ACCEPTED_MISS) {
        km_study_note(study, "The Universal Scalability Law misses a point by %.0f%%, so nothing is projected from it.",
                      law.worst_miss * 100);
        return;
    }
    km_study_note(study,
                  "Universal Scalability Law: contention %.4f, crosstalk %.6f. The fit is within %.1f%% of every "
                  "point.",
                  law.contention, law.crosstalk, law.worst_miss * 100);

    km_figure *contentions = km_study_finding(study, &contention, 0), *peaks = km_study_finding(study, &peak, 0);
    contentions->marks = KM_MARK_MODELLED;
    peaks->marks = KM_MARK_PROJECTED;
    km_curve *projection = km_study_curve(study, "Universal Scalability Law");
    projection->marks = KM_MARK_PROJECTED;
    for (unsigned workers = 1; workers <= 4 * largest; workers *= 2)
        km_curve_point(projection, workers, "%u worker%s", workers, workers == 1 ? "" : "s");
    km_chart_line(chart, projection, &fitted, NULL)->style = KM_LINE_REFERENCE;

    // Fitting each round by itself gives the intervals.
    const km_figure *first = km_point_figure(curve->points, &km_metric_throughput);
    bool peaks_everywhere = true;
    for (size_t round = 0; first && round < first->count; round++) {
        if (!fit_round(curve, round, &law, &largest))
            continue;
        km_figure_add(contentions, law.contention);
        km_figure_add(peaks, km_usl_peak(&law));
        peaks_everywhere = peaks_everywhere && isfinite(km_usl_peak(&law));
        KM_EACH(point, projection->points) {
            km_point_add(point, &fitted, km_usl_throughput(&law, point->x));
        }
    }
    if (!peaks_everywhere)
        peaks->count = 0;
}
