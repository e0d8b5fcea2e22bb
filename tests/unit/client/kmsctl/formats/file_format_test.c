#include "client/kmsctl/formats/file_format.h"

#include "common/formats/encoding.h"
#include "tests/support/unit.h"

static const uint8_t data_key[KM_AEAD_KEY_BYTES] = {1, 2, 3};

static void write_file(km_span plaintext, km_buffer *file) {
    KM_AUTO(km_file_cipher) cipher = {0};
    km_span sealed = {0};
    km_file_header_write("orders", km_span_of("wrapped"), file);
    assert_ok(km_file_cipher_start(&cipher, KM_SPAN(data_key), km_buffer_span(file), km_span_of("aad")));
    assert_ok(km_file_cipher_seal(&cipher, plaintext, &sealed));
    km_buffer_append(file, sealed);
}

static KM_RESULT read_file(km_span file, km_buffer *plaintext) {
    KM_AUTO(km_file_cipher) cipher = {0};
    km_file_header header;
    km_span opened;
    size_t rest;
    KM_TRY(km_file_header_parse(file, &header));
    KM_TRY(km_file_header_rest(file, &rest));
    km_span head = {file.data, KM_FILE_PREFIX_BYTES + rest};
    KM_TRY(km_file_cipher_start(&cipher, KM_SPAN(data_key), head, km_span_of("aad")));
    KM_TRY(km_file_cipher_open(&cipher, km_span_from(file, head.len), &opened));
    km_buffer_append(plaintext, opened);
    return KM_SUCCESS;
}

// Computed from docs/formats/file.md with Python's cryptography package.
TEST(format_1_never_changes) {
    KM_AUTO(km_buffer) file = {0};
    KM_AUTO(km_buffer) hex = {0};
    write_file(km_span_of("hello"), &file);
    km_hex_encode(km_buffer_span(&file), &hex);
    assert_string_equal(km_buffer_text(&hex), "4b45594d494c4c460100000011000000066f726465727377726170706564"
                                              "9c2a89d197109c810542f1b80b1773d8f3ebddf67e");
}

TEST(any_flipped_bit_and_any_cut_is_refused) {
    KM_AUTO(km_buffer) file = {0};
    KM_AUTO(km_buffer) plaintext = {0};
    write_file(km_span_of("hello"), &file);
    for (size_t bit = 0; bit < 8 * file.len; bit++) {
        file.data[bit / 8] ^= 1U << bit % 8;
        assert_int_not_equal(read_file(km_buffer_span(&file), &plaintext).code, KM_OK);
        file.data[bit / 8] ^= 1U << bit % 8;
        assert_int_not_equal(read_file((km_span){file.data, bit / 8}, &plaintext).code, KM_OK);
    }
    assert_ok(read_file(km_buffer_span(&file), &plaintext));
    assert_span_equal(km_buffer_span(&plaintext), km_span_of("hello"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_never_changes),
        cmocka_unit_test(any_flipped_bit_and_any_cut_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
