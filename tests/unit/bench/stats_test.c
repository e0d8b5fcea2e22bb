// The bench's statistics, against data whose answers are known.
#include "tests/support/unit.h"

#include <math.h>

#include "bench/stats/estimate.h"
#include "bench/stats/histogram.h"
#include "bench/stats/usl.h"

#define assert_near(value, wanted, tolerance) assert_true(fabs((value) - (wanted)) <= (tolerance))

TEST(percentiles_of_an_even_spread_are_within_a_bucket) {
    static km_histogram histogram;
    for (uint64_t us = 1; us <= 100000; us++)
        km_histogram_record(&histogram, us * 1000);
    assert_int_equal(km_histogram_total(&histogram), 100000);
    assert_near(km_histogram_percentile_us(&histogram, 50), 50000, 500);
    assert_near(km_histogram_percentile_us(&histogram, 99), 99000, 990);
    assert_near(km_histogram_percentile_us(&histogram, 99.9), 99900, 999);
}

TEST(one_slow_call_in_a_thousand_is_past_p999_and_two_are_not) {
    static km_histogram histogram;
    for (int i = 0; i < 999; i++)
        km_histogram_record(&histogram, 1000);
    km_histogram_record(&histogram, 1000000000);
    assert_near(km_histogram_percentile_us(&histogram, 99.9), 1, 0.01);
    km_histogram_record(&histogram, 1000000000);
    assert_near(km_histogram_percentile_us(&histogram, 99.9), 1e6, 1e4);
}

TEST(every_bucket_holds_its_own_middle) {
    for (size_t bucket = 0; bucket < KM_HISTOGRAM_BUCKETS; bucket++)
        assert_int_equal(km_histogram_bucket(km_histogram_bucket_ns(bucket)), bucket);
    assert_int_equal(km_histogram_bucket(UINT64_MAX), KM_HISTOGRAM_BUCKETS - 1);
}

// The ranks and confidences are sums of binomial terms: for 10 values, 1 - 2 * (1 + 10) / 1024.
TEST(intervals_have_the_ranks_of_the_sign_test) {
    static const struct {
        size_t count;
        double low, confidence;
    } cases[] = {{1, 1, 0}, {3, 1, 0.75}, {5, 1, 0.9375}, {10, 2, 0.978516}, {20, 6, 0.958611}, {100, 42, 0.911374}};
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        double values[KM_MAX_ROUNDS], count = (double)cases[i].count;
        for (size_t j = 0; j < cases[i].count; j++)
            values[j] = count - (double)j;
        km_estimate estimate = km_estimate_of(values, cases[i].count);
        assert_near(estimate.median, (count + 1) / 2, 0);
        assert_near(estimate.low, cases[i].low, 0);
        assert_near(estimate.high, count + 1 - cases[i].low, 0);
        assert_near(estimate.confidence, cases[i].confidence, 1e-6);
    }
    assert_true(isnan(km_estimate_of(NULL, 0).median));
}

TEST(intervals_hold_the_median_of_a_skewed_distribution_as_often_as_they_claim) {
    uint64_t seed = test_seed();
    int held = 0;
    km_estimate estimate = {0};
    for (int run = 0; run < 10000; run++) {
        double values[9];
        for (size_t i = 0; i < KM_COUNT(values); i++)
            values[i] = -log((test_random(&seed) + 1.0) / 0x1p32);
        estimate = km_estimate_of(values, KM_COUNT(values));
        held += estimate.low <= M_LN2 && M_LN2 <= estimate.high;
    }
    assert_near(held / 10000.0, estimate.confidence, 0.012);
}

static const double sizes[] = {1, 2, 4, 8, 16, 32};

static km_usl fit(double contention, double crosstalk, double noise) {
    double throughput[KM_COUNT(sizes)];
    for (size_t i = 0; i < KM_COUNT(sizes); i++) {
        double n = sizes[i];
        throughput[i] =
            2e6 * n / (1 + contention * (n - 1) + crosstalk * n * (n - 1)) * (i % 2 ? 1 + noise : 1 - noise);
    }
    km_usl law = {0};
    assert_true(km_usl_fit(sizes, throughput, KM_COUNT(sizes), &law));
    return law;
}

TEST(the_fit_finds_the_law_that_made_the_points) {
    km_usl law = fit(0.05, 0.002, 0);
    assert_near(law.single, 2e6, 1);
    assert_near(law.contention, 0.05, 1e-7);
    assert_near(law.crosstalk, 0.002, 1e-8);
    assert_near(km_usl_peak(&law), sqrt(475), 1e-3);
    law = fit(0.05, 0.002, 0.02);
    assert_near(law.contention, 0.05, 0.015);
    assert_near(law.worst_miss, 0.025, 0.01);
}

TEST(amdahls_law_and_linear_scaling_have_no_peak) {
    km_usl law = fit(0.1, 0, 0);
    assert_near(law.contention, 0.1, 1e-7);
    assert_true(isinf(km_usl_peak(&law)));
    law = fit(0, 0, 0);
    assert_near(km_usl_throughput(&law, 100), 2e8, 100);
}

TEST(the_fit_gives_no_negative_cost_and_needs_four_points) {
    km_usl law = fit(-0.005, 0, 0);
    assert_true(law.contention >= 0 && law.crosstalk >= 0);
    assert_false(km_usl_fit(sizes, sizes, 3, &law));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_of_an_even_spread_are_within_a_bucket),
        cmocka_unit_test(one_slow_call_in_a_thousand_is_past_p999_and_two_are_not),
        cmocka_unit_test(every_bucket_holds_its_own_middle),
        cmocka_unit_test(intervals_have_the_ranks_of_the_sign_test),
        cmocka_unit_test(intervals_hold_the_median_of_a_skewed_distribution_as_often_as_they_claim),
        cmocka_unit_test(the_fit_finds_the_law_that_made_the_points),
        cmocka_unit_test(amdahls_law_and_linear_scaling_have_no_peak),
        cmocka_unit_test(the_fit_gives_no_negative_cost_and_needs_four_points),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
