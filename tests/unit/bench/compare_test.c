// What counts as a regression.
#include "tests/support/unit.h"

#include "bench/report/compare.h"
#include "bench/results/metrics.h"

typedef struct {
    double throughput, spread, p50_us, bare, errors;
} run;

static void fill(km_results *results, run figures) {
    km_point *point = km_curve_point(km_study_curve(km_results_study(results, "op", "Op", ""), "curve"), 1, "point");
    for (int step = -2; step <= 2; step++) {
        km_point_add(point, &km_metric_throughput, figures.throughput * (1 + figures.spread * step / 2));
        km_point_add(point, &km_metric_p50, figures.p50_us);
        km_point_add(point, &km_metric_bare_per_cpu_second, figures.bare);
        km_point_add(point, &km_metric_errors, step == 0 ? figures.errors : 0);
    }
}

static km_comparison against_usual(run figures) {
    KM_AUTO(km_results) old = {0};
    KM_AUTO(km_results) new = {0};
    KM_AUTO(km_buffer) lines = {0};
    fill(&old, (run){1000, 0.03, 100, 5000, 0});
    fill(&new, figures);
    return km_results_compare(&old, &new, 0.1, &lines);
}

TEST(a_clear_loss_is_a_regression) {
    assert_int_equal(against_usual((run){800, 0.03, 100, 5000, 0}).regressions, 1);
    assert_int_equal(against_usual((run){1000, 0.03, 130, 5000, 0}).regressions, 1);
}

TEST(a_loss_within_the_noise_or_the_tolerance_is_not) {
    assert_int_equal(against_usual((run){800, 0.25, 100, 5000, 0}).regressions, 0);
    assert_int_equal(against_usual((run){920, 0.01, 105, 5000, 0}).regressions, 0);
}

TEST(a_slower_machine_excuses_only_its_own_share) {
    assert_int_equal(against_usual((run){500, 0.03, 200, 2500, 0}).regressions, 0);
    assert_int_equal(against_usual((run){300, 0.03, 200, 2500, 0}).regressions, 1);
}

TEST(a_gain_is_told_apart) {
    km_comparison counts = against_usual((run){1500, 0.03, 50, 5000, 0});
    assert_int_equal(counts.regressions, 0);
    assert_int_equal(counts.improvements, 2);
}

TEST(one_error_in_one_round_is_a_regression) {
    assert_int_equal(against_usual((run){1000, 0.03, 100, 5000, 1}).regressions, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_clear_loss_is_a_regression),
        cmocka_unit_test(a_loss_within_the_noise_or_the_tolerance_is_not),
        cmocka_unit_test(a_slower_machine_excuses_only_its_own_share),
        cmocka_unit_test(a_gain_is_told_apart),
        cmocka_unit_test(one_error_in_one_round_is_a_regression),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
