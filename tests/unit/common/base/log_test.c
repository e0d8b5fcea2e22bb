#include "common/base/log.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/formats/json.h"
#include "tests/support/unit.h"

// What logging the value at this level writes.
static km_span logged(km_log_level level, const char *value) {
    static uint8_t written[8192];
    int real = dup(STDERR_FILENO), capture = memfd_create("log", 0);
    dup2(capture, STDERR_FILENO);
    km_log(level, "it happened", "value", value, "count", KM_LOG_NUMBER(-7));
    dup2(real, STDERR_FILENO);
    ssize_t len = pread(capture, written, sizeof written, 0);
    close(real);
    close(capture);
    assert_true(len >= 0);
    return (km_span){written, (size_t)len};
}

static void assert_one_json_line_with(km_span line, const char *part) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *parsed = NULL;
    assert_ok(km_json_parse(line, "the line", &arena, &parsed));
    assert_ptr_equal(memchr(line.data, '\n', line.len), line.data + line.len - 1);
    assert_non_null(memmem(line.data, line.len, part, strlen(part)));
}

TEST(a_value_stays_text) {
    assert_one_json_line_with(logged(KM_LOG_ERROR, "\"}\n\\\x1b\xc2\x9b\xff\xc3\xa9\u2028"),
                              "\"value\":\"\\\"}\\u000a\\\\\\u001b\\u009b\\ufffd\xc3\xa9\\u2028\",\"count\":\"-7\"}");
}

TEST(a_long_value_is_cut) {
    static char value[100000];
    memset(value, 'x', sizeof value - 1);
    assert_one_json_line_with(logged(KM_LOG_ERROR, value), "xx...\",\"count\"");
}

TEST(lines_below_the_level_are_dropped) {
    assert_fails(km_log_start("test", "loud"), KM_INVALID, "debug, info, warning or error");
    assert_ok(km_log_start("test", "warning"));
    assert_int_equal(logged(KM_LOG_INFO, "").len, 0);
    assert_one_json_line_with(logged(KM_LOG_WARNING, ""), "\"level\":\"warning\",\"program\":\"test\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_value_stays_text), cmocka_unit_test(a_long_value_is_cut),
                                       cmocka_unit_test(lines_below_the_level_are_dropped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
