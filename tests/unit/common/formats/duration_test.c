#include "common/formats/duration.h"

#include "tests/support/unit.h"

TEST(units_add_up_and_a_bare_number_is_seconds) {
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {{"0", 0},           {"90", 90000},       {"1.5", 1500},        {"250ms", 250},
                 {"1h30m", 5400000}, {"30d", 2592000000}, {"0.5h1ms", 1800001}, {"0.0001", 1}};
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        int64_t ms = -1;
        assert_ok(km_duration_parse(km_span_of(cases[i].text), &ms));
        assert_int_equal(ms, cases[i].ms);
    }
}

TEST(anything_else_is_refused) {
    static const char *const wrong[] = {"", "-1", "1h30", "h", "1.", ".5", "1 h", "1w", "1e3", "5M", "1.1234567891s"};
    int64_t ms = 0;
    for (size_t i = 0; i < KM_COUNT(wrong); i++)
        assert_fails(km_duration_parse(km_span_of(wrong[i]), &ms), KM_INVALID, "not a duration");
    assert_fails(km_duration_parse(km_span_of("99999999999999999999999d"), &ms), KM_INVALID, "too long");
    assert_fails(km_duration_parse(km_span_of("365000d1ms"), &ms), KM_INVALID, "too long");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(units_add_up_and_a_bare_number_is_seconds),
                                       cmocka_unit_test(anything_else_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
