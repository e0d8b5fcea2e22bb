// How the bounds on memory follow the limit.
#include "coordinator/memory/bounds.h"

#include "tests/support/unit.h"

static const size_t none_given[KM_BOUND_COUNT];

TEST(without_a_limit_or_with_a_large_one_the_bounds_are_the_usual_ones) {
    km_memory_bounds unlimited = km_memory_bounds_fit(0, none_given);
    assert_int_equal(unlimited.bytes[KM_BOUND_CALLS], KM_MIB(256));
    assert_int_equal(unlimited.bytes[KM_BOUND_GRPC_BUFFERED], KM_MIB(64));
    assert_memory_equal(km_memory_bounds_fit(KM_MIB(4096), none_given).bytes, unlimited.bytes, sizeof unlimited.bytes);
}

TEST(the_bounds_fit_the_limit_and_never_fall_as_it_rises) {
    km_memory_bounds last = km_memory_bounds_fit(1, none_given);
    for (size_t limit = KM_MIB(400); limit <= KM_MIB(4096); limit += KM_MIB(16)) {
        km_memory_bounds bounds = km_memory_bounds_fit(limit, none_given);
        assert_true(bounds.needed_bytes <= limit);
        for (size_t i = 0; i < KM_BOUND_COUNT; i++)
            assert_true(last.bytes[i] > 0 && bounds.bytes[i] >= last.bytes[i]);
        last = bounds;
    }
}

TEST(a_bound_that_was_set_stays_and_the_others_make_room_for_it) {
    const size_t given[KM_BOUND_COUNT] = {[KM_BOUND_KEY_CACHE] = KM_MIB(400)};
    km_memory_bounds bounds = km_memory_bounds_fit(KM_MIB(1024), given);
    assert_int_equal(bounds.bytes[KM_BOUND_KEY_CACHE], KM_MIB(400));
    assert_true(bounds.bytes[KM_BOUND_CALLS] < km_memory_bounds_fit(KM_MIB(1024), none_given).bytes[KM_BOUND_CALLS]);
    assert_true(bounds.needed_bytes <= KM_MIB(1024));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_limit_or_with_a_large_one_the_bounds_are_the_usual_ones),
        cmocka_unit_test(the_bounds_fit_the_limit_and_never_fall_as_it_rises),
        cmocka_unit_test(a_bound_that_was_set_stays_and_the_others_make_room_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
