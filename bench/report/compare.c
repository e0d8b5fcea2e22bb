// Comparing figure by figure. Studies match by id, curves by name, points by label and x.
#include "bench/report/compare.h"

#include <math.h>

#include "bench/report/format.h"
#include "bench/results/metrics.h"

// With fewer rounds, the interval says too little about the noise.
enum { MIN_ROUNDS = 3 };

typedef struct {
    double tolerance;
    double machine_slowdown; // The old bare loop's speed over the new one's.
    km_comparison counts;
    km_buffer *out;
} comparer;

static double bare_speed(const km_study *study) {
    KM_EACH(curve, study ? study->curves : NULL) {
        double speed = curve->points ? km_point_median(curve->points, &km_metric_bare_per_cpu_second) : NAN;
        if (speed > 0)
            return speed;
    }
    return NAN;
}

typedef enum { UNCHANGED, WORSE, BETTER } change;

static change judge_change(const comparer *self, const km_figure *old, const km_figure *new) {
    // A ratio or a share does not depend on the machine's speed.
    bool relative = old->metric.unit == KM_UNIT_RATIO || old->metric.unit == KM_UNIT_SHARE;
    double slowdown = relative ? 1 : self->machine_slowdown;
    double worse_by = (1 + self->tolerance) * fmax(slowdown, 1);
    double better_by = (1 + self->tolerance) * fmax(1 / slowdown, 1);

    km_estimate before = km_figure_estimate(old), after = km_figure_estimate(new);
    bool higher = old->metric.better == KM_BETTER_HIGHER;
    if (higher ? after.high * worse_by < before.low : after.low > before.high * worse_by)
        return WORSE;
    if (higher ? after.low > before.high * better_by : after.high * better_by < before.low)
        return BETTER;
    return UNCHANGED;
}

static void compare_figures(comparer *self, const char *place, const km_figure *old_list, const km_figure *new_list) {
    KM_EACH(old, old_list) {
        if (old->metric.better == KM_BETTER_NEITHER || old->count < MIN_ROUNDS)
            continue;
        const km_figure *new = km_figure_find(new_list, old->metric.name);
        if (!new || new->count < MIN_ROUNDS) {
            self->counts.missing++;
            continue;
        }
        self->counts.compared++;

        change found = judge_change(self, old, new);
        if (found == UNCHANGED)
            continue;
        if (found == WORSE)
            self->counts.regressions++;
        else
            self->counts.improvements++;
        km_buffer_printf(self->out, "%-7s%s: %s: %s, was %s\n", found == WORSE ? "WORSE" : "better", place,
                         old->metric.label, km_format_figure(new).text, km_format_figure(old).text);
    }
}

static const km_point *matching_point(const km_curve *curve, const km_point *wanted) {
    KM_EACH(point, curve ? curve->points : NULL) {
        if (strcmp(point->label, wanted->label) == 0)
            return point;
    }
    return NULL;
}

static void compare_points(comparer *self, const km_curve *curve, const km_point *old, const km_point *new) {
    KM_AUTO(km_buffer) place = {0};
    km_buffer_printf(&place, "%s, %s, %s", curve->study->title, curve->name, old->label);
    double errors = new ? km_point_total(new, &km_metric_errors) : 0;
    if (errors > 0 && km_point_total(old, &km_metric_errors) == 0) {
        self->counts.regressions++;
        km_buffer_printf(self->out, "WORSE  %s: %.0f errors, was none\n", km_buffer_text(&place), errors);
    }
    // The rates of an open loop follow each run's own peak, so its latencies answer different questions.
    if (!new || new->x == old->x)
        compare_figures(self, km_buffer_text(&place), old->figures, new ? new->figures : NULL);
}

km_comparison km_results_compare(const km_results *old, const km_results *new, double tolerance, km_buffer *out) {
    comparer self = {.tolerance = tolerance, .out = out};
    KM_EACH(before, old->studies) {
        const km_study *after = km_results_find_study(new, before->id);
        double slowdown = bare_speed(before) / bare_speed(after);
        self.machine_slowdown = isnan(slowdown) ? 1 : slowdown;
        compare_figures(&self, before->title, before->findings, after ? after->findings : NULL);
        KM_EACH(curve, before->curves) {
            const km_curve *same = after ? km_study_find_curve(after, curve->name) : NULL;
            KM_EACH(point, curve->points) {
                compare_points(&self, curve, point, matching_point(same, point));
            }
        }
    }
    return self.counts;
}
