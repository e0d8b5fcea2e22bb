// Figures as people read them.
#include "tests/support/unit.h"

#include <math.h>

#include "bench/report/format.h"

TEST(values_keep_three_digits_and_change_unit_when_rounding_asks) {
    static const struct {
        km_unit unit;
        double value;
        const char *text;
    } cases[] = {
        {KM_UNIT_PER_SECOND, 1254321, "1.25M/s"},
        {KM_UNIT_PER_SECOND, 999.7, "1k/s"},
        {KM_UNIT_COUNT, 100, "100"},
        {KM_UNIT_COUNT, 0, "0"},
        {KM_UNIT_MICROSECONDS, 12340, "12.3 ms"},
        {KM_UNIT_BYTES, 1048576, "1 MiB"},
        {KM_UNIT_SHARE, 0.9712, "97.1%"},
        {KM_UNIT_RATIO, 1.9, "1.9x"},
        {KM_UNIT_SECONDS, 0.25, "250 ms"},
        {KM_UNIT_RATIO, NAN, "–"},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        assert_string_equal(km_format_value(cases[i].unit, cases[i].value).text, cases[i].text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_keep_three_digits_and_change_unit_when_rounding_asks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
