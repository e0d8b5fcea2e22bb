#include "common/base/span.h"

#include "tests/support/unit.h"

TEST(short_input_is_refused_and_left_unread) {
    km_span in = km_span_of("abc"), nonce = {0};
    assert_fails(km_span_take(&in, 12, "nonce", &nonce), KM_INVALID, "nonce");
    assert_int_equal(in.len, 3);
}

TEST(numbers_are_big_endian) {
    km_span in = km_span_of("\x01\x02\x03\x04z");
    uint32_t value = 0;
    assert_ok(km_span_take_u32(&in, "number", &value));
    assert_int_equal(value, 0x01020304);
    assert_true(km_span_is(in, "z"));
}

TEST(splitting_keeps_empty_parts) {
    km_span in = km_span_of("a,,b");
    assert_true(km_span_is(km_span_split(&in, ','), "a"));
    assert_true(km_span_is(km_span_split(&in, ','), ""));
    assert_true(km_span_is(km_span_split(&in, ','), "b"));
    assert_int_equal(in.len, 0);
}

TEST(only_plain_digits_that_fit_are_a_number) {
    uint64_t value = 0;
    assert_true(km_span_to_u64(km_span_of("18446744073709551615"), &value));
    assert_true(value == UINT64_MAX);
    const char *const wrong[] = {"", "18446744073709551616", "-1", "+1", "1 ", "0x1"};
    for (size_t i = 0; i < KM_COUNT(wrong); i++)
        assert_false(km_span_to_u64(km_span_of(wrong[i]), &value));
}

TEST(text_with_a_nul_or_without_room_is_not_copied) {
    char text[4];
    assert_true(km_span_to_text(km_span_of("abc"), text, sizeof text));
    assert_false(km_span_to_text(km_span_of("abcd"), text, sizeof text));
    assert_false(km_span_to_text((km_span){(const uint8_t *)"a\0b", 3}, text, sizeof text));
    assert_string_equal(text, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_input_is_refused_and_left_unread),
        cmocka_unit_test(numbers_are_big_endian),
        cmocka_unit_test(splitting_keeps_empty_parts),
        cmocka_unit_test(only_plain_digits_that_fit_are_a_number),
        cmocka_unit_test(text_with_a_nul_or_without_room_is_not_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
