#include <openssl/evp.h>
#include <stdio.h>

#include "common/formats/base64_digits.h"
#include "tests/support/unit.h"

// Several of the widest blocks, so that every length of the last one comes after none, one and more whole ones.
enum { MAX_BYTES = 200, MAX_TEXT = 300 };

typedef struct {
    uint8_t bytes[MAX_BYTES];
    size_t len;
    char text[MAX_TEXT];
    size_t digits;
} sample;

// Random bytes, and OpenSSL's text for them in this alphabet.
static sample draw_sample(size_t len, km_base64_kind kind, uint64_t *seed) {
    sample drawn = {.len = len};
    for (size_t i = 0; i < len; i++)
        drawn.bytes[i] = (uint8_t)test_random(seed);
    EVP_EncodeBlock((uint8_t *)drawn.text, drawn.bytes, (int)len);
    drawn.digits = strcspn(drawn.text, "=");
    if (kind == KM_BASE64_URL) {
        drawn.text[drawn.digits] = '\0';
        for (char *c = drawn.text; (c = strpbrk(c, "+/"));)
            *c = *c == '+' ? '-' : '_';
    }
    return drawn;
}

static bool is_digit(int c, km_base64_kind kind) {
    const char *alphanumerics = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    return c != 0 && (strchr(alphanumerics, c) || strchr(kind == KM_BASE64 ? "+/" : "-_", c));
}

// Inputs and outputs have memory of their exact size, so that AddressSanitizer sees a step past either end.
static void check_lengths(const km_base64_codec *codec, km_base64_kind kind, uint64_t *seed) {
    for (size_t len = 0; len <= MAX_BYTES; len++) {
        sample wanted = draw_sample(len, kind, seed);
        assert_int_equal(km_base64_digit_count(len), wanted.digits);
        assert_int_equal(km_base64_byte_count(wanted.digits), len);

        uint8_t *bytes = memcpy(km_alloc(len, 1), wanted.bytes, len);
        uint8_t *encoded = km_alloc(wanted.digits + KM_BASE64_SPARE_BYTES, 1);
        codec->encode((km_span){bytes, len}, kind, encoded);
        assert_memory_equal(encoded, wanted.text, wanted.digits);
        for (size_t i = 0; i < KM_BASE64_SPARE_BYTES; i++)
            assert_true(encoded[wanted.digits + i] == 0 || encoded[wanted.digits + i] == 'A');

        uint8_t *digits = memcpy(km_alloc(wanted.digits, 1), wanted.text, wanted.digits);
        uint8_t *decoded = km_alloc(len + KM_BASE64_SPARE_BYTES, 1);
        assert_true(codec->decode((km_span){digits, wanted.digits}, kind, decoded));
        assert_memory_equal(decoded, wanted.bytes, len);
        assert_memory_equal(decoded + len, (uint8_t[KM_BASE64_SPARE_BYTES]){0}, KM_BASE64_SPARE_BYTES);
        free(bytes);
        free(encoded);
        free(digits);
        free(decoded);
    }
}

static void check_each_byte_at_each_place(const km_base64_codec *codec, km_base64_kind kind, uint64_t *seed) {
    for (size_t len = 1; len <= 72; len++) {
        sample text = draw_sample(len, kind, seed);
        for (size_t place = 0; place < text.digits; place++) {
            char original = text.text[place];
            for (int c = 0; c < 256; c++) {
                uint8_t decoded[MAX_BYTES + KM_BASE64_SPARE_BYTES];
                text.text[place] = (char)c;
                if (codec->decode((km_span){(const uint8_t *)text.text, text.digits}, kind, decoded) !=
                    is_digit(c, kind))
                    FAIL("the byte %d at place %zu of %zu was misjudged", c, place, text.digits);
            }
            text.text[place] = original;
        }
    }
}

static void for_each_codec(void (*check)(const km_base64_codec *codec, km_base64_kind kind, uint64_t *seed)) {
    uint64_t seed = test_seed();
    for (km_base64_kind kind = KM_BASE64; kind <= KM_BASE64_URL; kind++) {
        check(&km_base64_baseline, kind, &seed);
        if (km_base64_avx2())
            check(km_base64_avx2(), kind, &seed);
    }
}

TEST(each_codec_agrees_with_openssl_at_every_length) {
    for_each_codec(check_lengths);
}

TEST(each_codec_takes_only_its_alphabet_at_every_place) {
    for_each_codec(check_each_byte_at_each_place);
}

TEST(padding_agrees_with_openssl_and_decodes_again) {
    uint64_t seed = test_seed();
    for (km_base64_kind kind = KM_BASE64; kind <= KM_BASE64_URL; kind++)
        for (size_t len = 0; len <= MAX_BYTES; len++) {
            sample wanted = draw_sample(len, kind, &seed);
            KM_AUTO(km_buffer) text = {0};
            KM_AUTO(km_buffer) decoded = {0};
            km_base64_encode((km_span){wanted.bytes, len}, kind, &text);
            assert_string_equal(km_buffer_text(&text), wanted.text);
            assert_ok(km_base64_decode(km_buffer_span(&text), kind, "input", &decoded));
            assert_span_equal(km_buffer_span(&decoded), ((km_span){wanted.bytes, len}));
        }
}

TEST(line_breaks_are_skipped_anywhere) {
    KM_AUTO(km_buffer) out = {0};
    assert_ok(km_base64_decode(km_span_of("\nZm\r\n9vYmFy\nYQ=\n=\r\n"), KM_BASE64, "input", &out));
    assert_string_equal(km_buffer_text(&out), "foobara");
}

TEST(spare_bits_of_the_last_digit_are_dropped) {
    uint8_t out[3 + KM_BASE64_SPARE_BYTES];
    size_t len = 0;
    assert_ok(km_base64_decode_into(km_span_of("Yf=="), KM_BASE64, "input", out, &len));
    assert_int_equal(len, 1);
    assert_memory_equal(out, "a", 2);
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

TEST(a_mistake_is_found_at_its_place_and_what_was_decoded_is_wiped) {
    uint64_t seed = test_seed();
    sample good = draw_sample(MAX_BYTES, KM_BASE64, &seed);
    good.text[76] = '\n';
    for (size_t place = 0; place < good.digits; place++) {
        sample bad = good;
        bad.text[place] = '*';
        uint8_t out[MAX_TEXT + KM_BASE64_SPARE_BYTES] = {0};
        char words[40];
        size_t len = 0;
        snprintf(words, sizeof words, "character %zu does", place + 1);
        assert_fails(km_base64_decode_into(km_span_of(bad.text), KM_BASE64, "input", out, &len), KM_INVALID, words);
        assert_memory_equal(out, (uint8_t[sizeof out]){0}, sizeof out);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_codec_agrees_with_openssl_at_every_length),
        cmocka_unit_test(each_codec_takes_only_its_alphabet_at_every_place),
        cmocka_unit_test(padding_agrees_with_openssl_and_decodes_again),
        cmocka_unit_test(line_breaks_are_skipped_anywhere),
        cmocka_unit_test(spare_bits_of_the_last_digit_are_dropped),
        cmocka_unit_test(bad_base64_is_refused_by_name_and_leaves_nothing),
        cmocka_unit_test(a_mistake_is_found_at_its_place_and_what_was_decoded_is_wiped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
