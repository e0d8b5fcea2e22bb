#include "client/kmsctl/formats/key_file/key_file.h"

#include "common/formats/encoding.h"
#include "tests/support/unit.h"

static KM_RESULT parse(km_span bytes, const char *type, km_key_format format, km_key_file *key) {
    km_key_file_hints hints = {.format = format};
    KM_TRY(km_key_type_find(km_span_of(type), &hints.type));
    km_key_file_free(key);
    *key = (km_key_file){0};
    return km_key_file_parse(bytes, &hints, key);
}

// Random bytes begin like DER or UTF-16, or end like a line, now and then; here they do so often.
TEST(a_random_key_reads_the_same_in_every_spelling) {
    static const char *const starts[] = {"", "\x30\x1e", "\xFF\xFE", "\xEF\xBB\xBF", " ", "0x"};
    uint64_t seed = test_seed();
    for (size_t round = 0; round < 120; round++) {
        uint8_t secret[32];
        for (size_t i = 0; i < sizeof secret; i++)
            secret[i] = (uint8_t)test_random(&seed);
        km_span start = km_span_of(starts[round % KM_COUNT(starts)]);
        memcpy(secret, start.data, start.len);
        if (round % 5 == 0)
            secret[sizeof secret - 1] = '\n';
        km_buffer spellings[4] = {0};
        km_buffer_append(&spellings[0], KM_SPAN(secret));
        km_hex_encode(KM_SPAN(secret), &spellings[1]);
        km_base64_encode(KM_SPAN(secret), KM_BASE64, &spellings[2]);
        km_base64_encode(KM_SPAN(secret), KM_BASE64_URL, &spellings[3]);
        for (size_t i = 0; i < KM_COUNT(spellings); i++) {
            KM_AUTO(km_key_file) key = {0};
            assert_ok(parse(km_buffer_span(&spellings[i]), round % 4 ? "aes256-gcm96" : "hmac", KM_KEY_AUTO, &key));
            assert_span_equal(km_buffer_span(&key.material), KM_SPAN(secret));
            km_buffer_free(&spellings[i]);
        }
    }
}

TEST(characters_of_the_right_length_are_raw_and_the_user_is_told) {
    KM_AUTO(km_key_file) key = {0};
    km_span digits = km_span_of("0123456789abcdef0123456789abcdef");
    assert_ok(parse(digits, "aes256-gcm96", KM_KEY_AUTO, &key));
    assert_span_equal(km_buffer_span(&key.material), digits);
    assert_non_null(key.read_as);
    assert_fails(parse(digits, "aes256-gcm96", KM_KEY_HEX, &key), KM_INVALID, "16 bytes");
}

TEST(a_line_of_text_needs_its_format) {
    KM_AUTO(km_key_file) key = {0};
    km_span line = km_span_of("sixteen letters!\r\n");
    assert_fails(parse(line, "aes128-gcm96", KM_KEY_AUTO, &key), KM_INVALID, "--format text");
    assert_ok(parse(line, "aes128-gcm96", KM_KEY_TEXT, &key));
    assert_span_equal(km_buffer_span(&key.material), km_span_of("sixteen letters!"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_random_key_reads_the_same_in_every_spelling),
        cmocka_unit_test(characters_of_the_right_length_are_raw_and_the_user_is_told),
        cmocka_unit_test(a_line_of_text_needs_its_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
