// Verdicts and projections, from points whose limit is known.
#include "tests/support/unit.h"

#include <math.h>

#include "bench/results/metrics.h"
#include "bench/sweep/verdict.h"

// A thread whose share is 0 was not seen.
typedef struct {
    double workers, coordinator, front, loop, link, background, generator, machine, others, queue_wait_us;
    const char *bound, *thread, *advice;
} reading;

static km_curve *new_curve(km_results *results) {
    return km_study_curve(km_results_study(results, "op", "Op", ""), "curve");
}

static void add_if_seen(km_point *point, const km_metric *metric, double value) {
    if (value > 0)
        km_point_add(point, metric, value);
}

static km_point *add_reading(km_curve *curve, double x, const reading *busy) {
    km_point *point = km_curve_point(curve, x, "%.0f workers", x);
    km_point_add(point, &km_metric_worker_busy, busy->workers);
    km_point_add(point, &km_metric_coordinator_busy, busy->coordinator);
    add_if_seen(point, &km_metric_front_thread_busy, busy->front);
    add_if_seen(point, &km_metric_loop_thread_busy, busy->loop);
    add_if_seen(point, &km_metric_link_thread_busy, busy->link);
    add_if_seen(point, &km_metric_background_thread_busy, busy->background);
    add_if_seen(point, &km_metric_generator_thread_busy, busy->generator);
    km_point_add(point, &km_metric_machine_busy, busy->machine);
    km_point_add(point, &km_metric_others_busy, busy->others);
    km_point_add(point, &km_metric_queue_wait, busy->queue_wait_us);
    km_point_add(point, &km_metric_p50, 1000);
    return point;
}

static const reading readings[] = {
    {.workers = 0.98, .coordinator = 3, .front = 0.5, .loop = 0.9, .bound = "workers", .advice = "More workers"},
    {.coordinator = 2.5,
     .front = 0.97,
     .loop = 0.4,
     .bound = "coordinator",
     .thread = "front thread",
     .advice = "More front threads"},
    {.coordinator = 4,
     .front = 0.9,
     .loop = 0.99,
     .bound = "coordinator",
     .thread = "loop",
     .advice = "Another coordinator"},
    {.coordinator = 1.1, .loop = 0.99, .bound = "coordinator", .thread = "loop", .advice = "More front threads"},
    {.loop = 0.5, .link = 0.9, .bound = "coordinator", .thread = "worker link", .advice = "Another coordinator"},
    {.loop = 0.5,
     .background = 0.9,
     .bound = "coordinator",
     .thread = "background thread",
     .advice = "Another coordinator"},
    {.coordinator = 3, .front = 0.4, .loop = 0.4, .bound = "load generator", .advice = "Nothing is saturated"},
    {.coordinator = 3, .bound = "coordinator", .advice = "a guess from its total"},
    {.workers = 0.9, .coordinator = 3, .bound = "workers", .advice = "More workers"},
    {.loop = 0.5, .generator = 0.99, .bound = "load generator", .advice = "more client processes"},
    {.workers = 0.02, .queue_wait_us = 800, .bound = "workers", .advice = "waiting for a worker"},
    {.workers = 0.45, .machine = 0.99, .queue_wait_us = 900, .bound = "cores", .advice = "compete"},
    {.workers = 0.45, .machine = 0.99, .others = 0.5, .bound = "cores", .advice = "quiet machine"},
};

TEST(each_limit_is_named_with_its_remedy) {
    for (size_t i = 0; i < KM_COUNT(readings); i++) {
        KM_AUTO(km_results) results = {0};
        km_curve *curve = new_curve(&results);
        const km_point *point = add_reading(curve, 1, &readings[i]);
        km_curve_judge(curve);
        assert_string_equal(point->bound, readings[i].bound);
        assert_string_equal(point->bound_thread ? point->bound_thread : "",
                            readings[i].thread ? readings[i].thread : "");
        assert_non_null(strstr(curve->verdict, readings[i].advice));
    }
}

TEST(a_verdict_says_where_the_limit_changes) {
    KM_AUTO(km_results) results = {0};
    km_curve *curve = new_curve(&results);
    add_reading(curve, 2, &readings[0]);
    add_reading(curve, 4, &readings[0]);
    add_reading(curve, 8, &readings[1]);
    add_reading(curve, 16, &readings[2]);
    km_curve_judge(curve);
    assert_non_null(strstr(curve->verdict, "Bound by the workers at 4 workers, then by a front thread at 8 workers, "
                                           "then by the pipeline's loop."));
    assert_non_null(strstr(curve->verdict, "front thread 90%, loop 99%, whole coordinator 400%"));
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
        cmocka_unit_test(each_limit_is_named_with_its_remedy),
        cmocka_unit_test(a_verdict_says_where_the_limit_changes),
        cmocka_unit_test(a_projection_is_marked_as_one),
        cmocka_unit_test(nothing_is_projected_from_oversubscribed_points),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
