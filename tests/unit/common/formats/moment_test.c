#include "common/formats/moment.h"

#include "tests/support/unit.h"

#define SECONDS(n) ((int64_t)(n)*1000000)
static const int64_t midnight = SECONDS(1738281600), now = SECONDS(1800000000); // The first is 2025-01-31.

TEST(dates_times_and_ages_are_read) {
    const struct {
        const char *text;
        int64_t us;
    } cases[] = {{"2025-01-31", midnight},
                 {"2024-02-29", SECONDS(1709164800)},
                 {"2025-01-31T09:30:00Z", midnight + SECONDS(34200)},
                 {"2025-01-31t09:30z", midnight + SECONDS(34200)},
                 {"2025-01-31 09:30:00 UTC", midnight + SECONDS(34200)},
                 {"2025-01-31T01:00:00+01:00", midnight},
                 {"2025-01-30T18:30:00-0530", midnight},
                 {"2025-01-31T00:00:00.123456789Z", midnight + 123456},
                 {"2025-01-30T23:59:60Z", midnight},
                 {"0001-01-01", 0},
                 {"90", now - SECONDS(90)},
                 {"1h30m", now - SECONDS(5400)},
                 {"365000d", 0}};
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        int64_t us = -1;
        assert_ok(km_moment_parse(km_span_of(cases[i].text), now, &us));
        assert_int_equal(us, cases[i].us);
    }
}

TEST(anything_else_is_refused_with_its_cause) {
    static const char *const wrong[] = {"",
                                        "today",
                                        "2025-1-31",
                                        "2025-13-01",
                                        "31/01/2025",
                                        "2025-01-31T",
                                        "2025-01-31Z",
                                        "2025-01-31T24:00:00Z",
                                        "2025-01-31T09:30:99Z",
                                        "2025-01-31T09:30:00.Z",
                                        "2025-01-31T09:30:00+1",
                                        "2025-01-31T09:30:00 CET",
                                        "2025-01-31T09:30:00Zx"};
    int64_t us = 0;
    for (size_t i = 0; i < KM_COUNT(wrong); i++)
        assert_fails(km_moment_parse(km_span_of(wrong[i]), now, &us), KM_INVALID, "is not a time");
    assert_fails(km_moment_parse(km_span_of("2025-02-29"), now, &us), KM_INVALID, "no such day");
    assert_fails(km_moment_parse(km_span_of("2025-01-31T09:30:00"), now, &us), KM_INVALID, "no time zone");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(dates_times_and_ages_are_read),
                                       cmocka_unit_test(anything_else_is_refused_with_its_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
