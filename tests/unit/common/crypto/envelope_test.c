#include "common/crypto/envelope.h"
#include "tests/support/unit.h"

TEST(text_and_bytes_are_the_same_envelope) {
    const uint8_t envelope[] = {1, 0, 0, 1, 2, 'a', 'b', 0xff};
    KM_AUTO(km_buffer) text = {0};
    KM_AUTO(km_buffer) bytes = {0};
    assert_ok(km_envelope_to_text(KM_SPAN(envelope), KM_BASE64, &text));
    assert_string_equal(km_buffer_text(&text), "vault:v258:YWL/");
    assert_ok(km_envelope_from_text(km_span_of(" vault:v258:YWL/\r\n"), KM_BASE64, "ciphertext", &bytes));
    assert_span_equal(km_buffer_span(&bytes), KM_SPAN(envelope));
}

TEST(version_0_in_text_is_version_1) {
    KM_AUTO(km_buffer) bytes = {0};
    uint32_t version = 0;
    km_span body = {0};
    assert_ok(km_envelope_from_text(km_span_of("vault:v0:YWL_"), KM_BASE64_URL, "signature", &bytes));
    assert_ok(km_envelope_open(km_buffer_span(&bytes), "signature", &version, &body));
    assert_int_equal(version, 1);
    assert_span_equal(body, km_span_of("ab\xff"));
}

TEST(damaged_text_is_refused_and_leaves_nothing) {
    static const char *const texts[] = {
        "", "YWL/", "vault:v:YWL/", "vault:v1", "vault:v-1:YWL/", "vault:v1:%", "vault:v4294967296:YWL/"};
    KM_AUTO(km_buffer) bytes = {0};
    for (size_t i = 0; i < KM_COUNT(texts); i++)
        assert_fails(km_envelope_from_text(km_span_of(texts[i]), KM_BASE64, "HMAC", &bytes), KM_INVALID, "the HMAC");
    assert_int_equal(bytes.len, 0);
}

TEST(damaged_bytes_are_refused_with_the_cause) {
    const uint8_t cut[] = {1, 0, 0, 1}, newer[] = {2, 0, 0, 0, 1}, unnumbered[] = {1, 0, 0, 0, 0};
    uint32_t version = 0;
    km_span body = {0};
    assert_fails(km_envelope_open(KM_SPAN(cut), "x", &version, &body), KM_INVALID, "too short");
    assert_fails(km_envelope_open(KM_SPAN(newer), "x", &version, &body), KM_INVALID, "format 2");
    assert_fails(km_envelope_open(KM_SPAN(unnumbered), "x", &version, &body), KM_INVALID, "version 0");
    assert_fails(km_envelope_open(km_span_of("vault:v1:YWL/"), "x", &version, &body), KM_INVALID, "text form");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_and_bytes_are_the_same_envelope),
        cmocka_unit_test(version_0_in_text_is_version_1),
        cmocka_unit_test(damaged_text_is_refused_and_leaves_nothing),
        cmocka_unit_test(damaged_bytes_are_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
