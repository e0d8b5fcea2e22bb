#include <openssl/evp.h>

#include "common/formats/encoding.h"
#include "tests/support/unit.h"

TEST(base64_agrees_with_openssl_and_decodes_again) {
    uint64_t seed = test_seed();
    for (size_t len = 0; len < 200; len++) {
        uint8_t bytes[200], wanted[300];
        for (size_t i = 0; i < len; i++)
            bytes[i] = (uint8_t)test_random(&seed);
        EVP_EncodeBlock(wanted, bytes, (int)len);
        for (km_base64_kind kind = KM_BASE64; kind <= KM_BASE64_URL; kind++) {
            KM_AUTO(km_buffer) text = {0};
            KM_AUTO(km_buffer) decoded = {0};
            km_base64_encode((km_span){bytes, len}, kind, &text);
            if (kind == KM_BASE64)
                assert_string_equal(km_buffer_text(&text), (char *)wanted);
            else
                assert_null(strpbrk(km_buffer_text(&text), "+/="));
            assert_ok(km_base64_decode(km_buffer_span(&text), kind, "input", &decoded));
            assert_span_equal(km_buffer_span(&decoded), ((km_span){bytes, len}));
        }
    }
}

TEST(base64_skips_line_breaks_anywhere) {
    KM_AUTO(km_buffer) out = {0};
    assert_ok(km_base64_decode(km_span_of("\nZm\r\n9vYmFy\nYQ=\n=\r\n"), KM_BASE64, "input", &out));
    assert_string_equal(km_buffer_text(&out), "foobara");
}

TEST(bad_base64_is_refused_by_name_and_leaves_nothing) {
    static const char *const texts[] = {"Zm9vY",    "Zm9vYQ", "Zm9vYQ=", "YQ===", "=",
                                        "YQ==YQ==", "Y=Q=",   "Zm 9v",   "-_-_"};
    KM_AUTO(km_buffer) out = {0};
    km_buffer_append_text(&out, "kept");
    for (size_t i = 0; i < KM_COUNT(texts); i++)
        assert_fails(km_base64_decode(km_span_of(texts[i]), KM_BASE64, "context", &out), KM_INVALID, "the context");
    assert_fails(km_base64_decode(km_span_of("YQ=="), KM_BASE64_URL, "x", &out), KM_INVALID, "base64url");
    assert_fails(km_base64_decode(km_span_of("+/+/"), KM_BASE64_URL, "x", &out), KM_INVALID, "character 1");
    assert_string_equal(km_buffer_text(&out), "kept");
}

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

TEST(decimal_covers_the_whole_range) {
    KM_AUTO(km_buffer) text = {0};
    km_decimal_encode(0, &text);
    km_decimal_encode(UINT64_MAX, &text);
    assert_string_equal(km_buffer_text(&text), "018446744073709551615");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_agrees_with_openssl_and_decodes_again),
        cmocka_unit_test(base64_skips_line_breaks_anywhere),
        cmocka_unit_test(bad_base64_is_refused_by_name_and_leaves_nothing),
        cmocka_unit_test(hex_is_written_in_lower_case_and_read_in_any),
        cmocka_unit_test(decimal_covers_the_whole_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
