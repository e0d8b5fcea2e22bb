#include "worker/process/cpus.h"

#include "tests/support/unit.h"

// The cores as bits, of a process that may use cores 2 to 9.
static KM_RESULT parse(const char *text, unsigned *bits) {
    cpu_set_t allowed, cpus;
    CPU_ZERO(&allowed);
    for (int cpu = 2; cpu <= 9; cpu++)
        CPU_SET(cpu, &allowed);
    KM_TRY(km_cpus_parse(text, &allowed, &cpus));
    *bits = 0;
    for (int cpu = km_cpus_next(&cpus, -1); cpu >= 0; cpu = km_cpus_next(&cpus, cpu))
        *bits |= 1U << cpu;
    return KM_SUCCESS;
}

TEST(lists_and_ranges_are_read_within_the_inherited_set) {
    unsigned bits = 0;
    assert_ok(parse("all", &bits));
    assert_int_equal(bits, 0x3FC);
    assert_ok(parse("9, 2 - 4,3", &bits));
    assert_int_equal(bits, 0x21C);
    assert_fails(parse("8-10", &bits), KM_INVALID, "core 10, which this process may not use; it has 2,3,4");
    assert_fails(parse("99999999999", &bits), KM_INVALID, "may not use");
}

TEST(other_text_is_refused) {
    const char *const texts[] = {"", "four", "4-", "-4", "5-3", "2,,3", "2-3-4"};
    unsigned bits = 0;
    for (size_t i = 0; i < KM_COUNT(texts); i++)
        assert_fails(parse(texts[i], &bits), KM_INVALID, "a list such as");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_and_ranges_are_read_within_the_inherited_set),
        cmocka_unit_test(other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
