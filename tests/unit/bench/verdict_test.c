// Verdicts and projections, from points whose limit is known.
#include "tests/support/unit.h"

#include <math.h>

#include "bench/results/metrics.h"
#include "bench/sweep/verdict.h"

typedef struct {
    double workers, coordinator, generator, machine, queue_wait_us;
    const char *bound;
} reading;

static km_curve *new_curve(km_results *results) {
    return km_study_curve(km_results_study(results, "op", "Op", ""), "curve");
}

static km_point *add_reading(km_curve *curve, double x, const reading *busy) {
    km_point *point = km_curve_point(curve, x, "%.0f workers", x);
    km_point_add(point, &km_metric_worker_busy, busy->workers);
    km_point_add(point, &km_metric_coordinator_busy, busy->coordinator);
    km_point_add(point, &km_metric_generator_busy, busy->generator);
    km_point_add(point, &km_metric_machine_busy, busy->machine);
    km_point_add(point, &km_metric_queue_wait, busy->queue_wait_us);
    km_point_add(point, &km_metric_p50, 1000);
    return point;
}

static const reading readings[] = {
    {0.98, 0.10, 0.05, 0.60, 900, "workers"},       {0.40, 0.97, 0.50, 0.30, 10, "coordinator"},
    {0.30, 0.50, 0.99, 0.20, 10, "load generator"}, {0.20, 0.20, 0.20, 0.30, 0, "load generator"},
    {0.02, 0.01, 0.01, 0.05, 800, "workers"},       {0.45, 0.10, 0.05, 0.99, 900, "cores"},
};

TEST(each_limit_is_named) {
    for (size_t i = 0; i < KM_COUNT(readings); i++) {
        KM_AUTO(km_results) results = {0};
        km_curve *curve = new_curve(&results);
        const km_point *point = add_reading(curve, 1, &readings[i]);
        km_curve_judge(curve);
        assert_string_equal(point->bound, readings[i].bound);
    }
}

TEST(a_verdict_says_where_the_limit_changes) {
    KM_AUTO(km_results) results = {0};
    km_curve *curve = new_curve(&results);
    add_reading(curve, 2, &readings[0]);
    add_reading(curve, 4, &readings[0]);
    add_reading(curve, 8, &readings[1]);
    km_curve_judge(curve);
    assert_non_null(strstr(curve->verdict, "Bound by the workers at 4 workers, then by the coordinator."));
    assert_non_null(strstr(curve->verdict, "coordinator 97%"));
}

static const km_study *project(km_results *results, unsigned cores) {
    km_curve *curve = new_curve(results);
    for (unsigned n = 1; n <= 8; n *= 2) {
        km_point *point = km_curve_point(curve, n, "%u", n);
        point->marks = n > cores ? KM_MARK_OVERSUBSCRIBED : 0;
        for (int round = 0; round < 5; round++)
            km_point_add(point, &km_metric_throughput,
                         (1000 + round) * n / (1 + 0.04 * (n - 1) + 0.0024 * n * (n - 1)));
    }
    km_curve_project(curve, km_study_chart(curve->study, "chart", "workers"));
    return curve->study;
}

TEST(a_projection_is_marked_as_one) {
    KM_AUTO(km_results) results = {0};
    const km_study *study = project(&results, 8);
    const km_figure *peak = km_figure_find(study->findings, "usl_peak_workers");
    assert_true(fabs(km_figure_estimate(peak).median - 20) < 0.01);
    assert_int_equal(peak->marks, KM_MARK_PROJECTED);
    assert_int_equal(study->charts->lines->curve->marks, KM_MARK_PROJECTED);
}

TEST(nothing_is_projected_from_oversubscribed_points) {
    KM_AUTO(km_results) results = {0};
    const km_study *study = project(&results, 4);
    assert_null(study->findings);
    assert_non_null(strstr(study->notes->text, "was not fitted"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_is_named),
        cmocka_unit_test(a_verdict_says_where_the_limit_changes),
        cmocka_unit_test(a_projection_is_marked_as_one),
        cmocka_unit_test(nothing_is_projected_from_oversubscribed_points),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
