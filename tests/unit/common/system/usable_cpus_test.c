// The count of usable CPUs. Quotas are in cgroup_test.c.
#include "common/system/usable_cpus.h"

#include <sched.h>

#include "tests/support/unit.h"

TEST(the_affinity_limits_the_count) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(km_usable_cpus(), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_affinity_limits_the_count)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
