#include "common/base/status.h"

#include "common/base/utf8.h"
#include "tests/support/unit.h"

TEST(a_message_cannot_carry_control_characters) {
    km_status status = km_fail(KM_INVALID, "a%sb", "\n\x1b\xc2\x9b\xff");
    assert_string_equal(status.message, "a?????b");
}

TEST(a_message_that_is_cut_is_still_utf8) {
    char text[2 * sizeof(km_status) + 1] = {0};
    for (size_t i = 0; i + 2 < sizeof text; i += 2) {
        text[i] = '\xc3';
        text[i + 1] = '\xa9';
    }
    km_status status = km_fail(KM_INVALID, "%s", text);
    assert_true(km_utf8_valid(km_span_of(status.message)));
    assert_int_equal(strlen(status.message), sizeof status.message - 1);
}

TEST(overlong_forms_and_surrogates_are_not_utf8) {
    assert_true(km_utf8_valid(km_span_of("a\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\x91")));
    const char *const wrong[] = {"\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\x80", "\xe2\x82"};
    for (size_t i = 0; i < KM_COUNT(wrong); i++)
        assert_false(km_utf8_valid(km_span_of(wrong[i])));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_cannot_carry_control_characters),
        cmocka_unit_test(a_message_that_is_cut_is_still_utf8),
        cmocka_unit_test(overlong_forms_and_surrogates_are_not_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
