#include "coordinator/loop/rate.h"

#include "tests/support/unit.h"

static unsigned allowed_at(km_rate *rate, int64_t now_us) {
    unsigned allowed = 0;
    for (int i = 0; i < 1000; i++)
        allowed += km_rate_allows(rate, 50, now_us);
    return allowed;
}

TEST(a_burst_is_one_second_and_refills_evenly) {
    km_rate rate = {0};
    assert_int_equal(allowed_at(&rate, 10000000), 50);
    assert_int_equal(allowed_at(&rate, 10100000), 5);
    assert_int_equal(allowed_at(&rate, 99000000), 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_is_one_second_and_refills_evenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
