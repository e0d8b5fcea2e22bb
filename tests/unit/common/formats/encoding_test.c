#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/formats/encoding.h"
#include "tests/support/unit.h"

TEST(hex_is_written_in_lower_case_and_read_in_any) {
    KM_AUTO(km_buffer) bytes = {0};
    KM_AUTO(km_buffer) text = {0};
    assert_ok(km_hex_decode(km_span_of("00fF9a"), "id", &bytes));
    km_hex_encode(km_buffer_span(&bytes), &text);
    assert_string_equal(km_buffer_text(&text), "00ff9a");
    assert_fails(km_hex_decode(km_span_of("abc"), "id", &bytes), KM_INVALID, "odd");
    assert_fails(km_hex_decode(km_span_of("0g"), "id", &bytes), KM_INVALID, "character 2");
    assert_int_equal(bytes.len, 3);
}

TEST(hex_agrees_with_printf_and_decodes_again) {
    uint64_t seed = test_seed();
    for (size_t len = 0; len <= 300; len++) {
        uint8_t bytes[300];
        char wanted[601] = "", text[601];
        for (size_t i = 0; i < len; i++) {
            bytes[i] = (uint8_t)(len == 256 ? i : test_random(&seed));
            snprintf(wanted + 2 * i, 3, "%02x", bytes[i]);
        }
        km_hex_format((km_span){bytes, len}, text);
        assert_string_equal(text, wanted);

        KM_AUTO(km_buffer) decoded = {0};
        assert_ok(km_hex_decode(km_span_of(text), "input", &decoded));
        assert_span_equal(km_buffer_span(&decoded), ((km_span){bytes, len}));
    }
}

TEST(only_hex_digits_are_read_as_hex) {
    for (size_t place = 0; place < 2; place++)
        for (int c = 0; c < 256; c++) {
            char text[] = "11";
            text[place] = (char)c;
            uint8_t byte = 0;
            assert_int_equal(km_hex_parse((km_span){(const uint8_t *)text, 2}, &byte), isxdigit(c) != 0);
            if (isxdigit(c))
                assert_int_equal(byte, strtoul(text, NULL, 16));
        }
}

static void assert_decimal(uint64_t value) {
    KM_AUTO(km_buffer) text = {0};
    char wanted[24];
    snprintf(wanted, sizeof wanted, "%" PRIu64, value);
    km_decimal_encode(value, &text);
    assert_string_equal(km_buffer_text(&text), wanted);
}

TEST(decimal_covers_the_whole_range) {
    for (uint64_t power = 1; power <= UINT64_MAX / 10; power *= 10) {
        assert_decimal(power - 1);
        assert_decimal(power * 10);
    }
    assert_decimal(UINT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hex_is_written_in_lower_case_and_read_in_any),
        cmocka_unit_test(hex_agrees_with_printf_and_decodes_again),
        cmocka_unit_test(only_hex_digits_are_read_as_hex),
        cmocka_unit_test(decimal_covers_the_whole_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
