// The size of a cluster, from costs that are known.
#include "tests/support/unit.h"

#include "bench/sizing/cluster_size.h"

static void assert_size(const km_call_cost *cost, double rate, km_cluster_size expected) {
    km_cluster_size size = km_cluster_size_for(cost, rate, 0.5);
    assert_int_equal(size.workers, expected.workers);
    assert_int_equal(size.coordinators, expected.coordinators);
    assert_int_equal(size.front_threads, expected.front_threads);
    assert_int_equal(size.coordinator_cpus, expected.coordinator_cpus);
}

static const km_call_cost http = {.worker = 3, .fronts = 9, .loop = 2, .link = 1, .coordinator = 13};

TEST(a_trickle_gets_one_of_each_and_a_spare) {
    assert_size(&http, 0.01,
                (km_cluster_size){.workers = 2, .coordinators = 2, .front_threads = 1, .coordinator_cpus = 1});
}

TEST(fronts_leave_the_loop_once_both_no_longer_fit_on_it) {
    assert_size(&http, 45000,
                (km_cluster_size){.workers = 2, .coordinators = 2, .front_threads = 1, .coordinator_cpus = 2});
    assert_size(&http, 46000,
                (km_cluster_size){.workers = 2, .coordinators = 2, .front_threads = 2, .coordinator_cpus = 2});
}

TEST(threads_are_added_until_the_loop_is_full_and_then_coordinators) {
    assert_size(&http, 240000,
                (km_cluster_size){.workers = 3, .coordinators = 2, .front_threads = 5, .coordinator_cpus = 7});
    assert_size(&http, 260000,
                (km_cluster_size){.workers = 3, .coordinators = 3, .front_threads = 3, .coordinator_cpus = 4});
}

TEST(whichever_other_thread_is_busiest_caps_a_coordinator) {
    km_call_cost audited = http, linked = http;
    audited.background = linked.link = 6;
    km_cluster_size expected = {.workers = 3, .coordinators = 4, .front_threads = 2, .coordinator_cpus = 3};
    assert_size(&audited, 240000, expected);
    assert_size(&linked, 240000, expected);
}

TEST(no_coordinator_gets_more_than_sixteen_front_threads) {
    km_call_cost large = {.worker = 30, .fronts = 900, .loop = 10, .coordinator = 920};
    assert_size(&large, 10000,
                (km_cluster_size){.workers = 2, .coordinators = 3, .front_threads = 9, .coordinator_cpus = 10});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trickle_gets_one_of_each_and_a_spare),
        cmocka_unit_test(fronts_leave_the_loop_once_both_no_longer_fit_on_it),
        cmocka_unit_test(threads_are_added_until_the_loop_is_full_and_then_coordinators),
        cmocka_unit_test(whichever_other_thread_is_busiest_caps_a_coordinator),
        cmocka_unit_test(no_coordinator_gets_more_than_sixteen_front_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
