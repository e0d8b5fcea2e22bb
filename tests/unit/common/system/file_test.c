#include "common/system/file.h"

#include "tests/support/unit.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_normalizes(km_span saved, const char *wanted) {
    KM_AUTO(km_buffer) text = {0};
    assert_ok(km_text_normalize(saved, "the text", &text));
    assert_string_equal(km_buffer_text(&text), wanted);
}

TEST(text_reads_the_same_however_it_was_saved) {
    assert_normalizes(km_span_of("\xEF\xBB\xBFx\r\ny\r\n"), "x\ny\n");
    assert_normalizes(km_span_of("x\ry\r"), "x\ny\n");
    assert_normalizes((km_span){(const uint8_t *)"\xFF\xFEx\0\r\0\n\0", 8}, "x\n");
    assert_normalizes((km_span){(const uint8_t *)"\xFE\xFF\0x\0\n", 6}, "x\n");
}

TEST(a_file_is_not_replaced_unasked_and_is_read_within_a_limit) {
    char folder[] = "/tmp/keymill-test-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    assert_ok(km_file_write(path, km_span_of("first"), 0600, false));
    assert_fails(km_file_write(path, km_span_of("second"), 0600, false), KM_EXISTS, path);
    KM_AUTO(km_buffer) contents = {0};
    assert_ok(km_file_read(path, 5, &contents));
    assert_string_equal(km_buffer_text(&contents), "first");
    assert_fails(km_file_read(path, 4, &contents), KM_INVALID, "too large");
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0); // No draft was left behind.
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_file_is_not_replaced_unasked_and_is_read_within_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
