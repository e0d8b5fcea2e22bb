#include "common/crypto/usage_chain.h"

#include "tests/support/unit.h"

#define KEY km_span_of("kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk")
// Computed with Python's hmac module from docs/formats/usage-log.md.
#define FIRST_LINE "{\"sequence\":1,\"event\":\"a\",\"mac\":\"5c8bbb5c35d87aee08aefc9e958b068a\"}"

TEST(the_format_is_pinned) {
    KM_AUTO(km_usage_chain) chain = {0};
    KM_AUTO(km_buffer) lines = {0};
    assert_ok(km_usage_chain_set_key(&chain, KEY));
    assert_ok(km_usage_chain_append(&chain, km_span_of("{\"event\":\"a\"}"), &lines));
    assert_string_equal(km_buffer_text(&lines), FIRST_LINE "\n");
}

TEST(any_flipped_bit_is_refused) {
    for (size_t bit = 0; bit <= 8 * strlen(FIRST_LINE); bit++) {
        uint8_t line[] = FIRST_LINE;
        line[bit / 8] ^= 1U << bit % 8; // The last round flips the NUL, which is no part of the line.
        KM_AUTO(km_usage_chain) chain = {0};
        assert_ok(km_usage_chain_set_key(&chain, KEY));
        km_code wanted = bit == 8 * strlen(FIRST_LINE) ? KM_OK : KM_DATA_LOSS;
        assert_int_equal(km_usage_chain_check(&chain, (km_span){line, sizeof line - 1}).code, wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_is_pinned),
        cmocka_unit_test(any_flipped_bit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
