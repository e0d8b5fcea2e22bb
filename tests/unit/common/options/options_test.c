#include "common/options/options.h"

#include <stdio.h>

#include "common/options/options_help.h"
#include "common/system/file.h"
#include "tests/support/unit.h"

static const km_option table[] = {
    {"name", KM_OPTION_TEXT, .help = "A name."},
    {"count", KM_OPTION_NUMBER, "N", "3", "A count.", .min = 1, .max = 100},
    {"size", KM_OPTION_BYTES, .help = "A size."},
    {"wait", KM_OPTION_DURATION, "TIME", "5m", .help = "A wait."},
    {"safe", KM_OPTION_SWITCH, .fallback = "true", .help = "A switch."},
    {"listen", KM_OPTION_LIST, .fallback = "usual", .help = "A list."},
    {"arg", KM_OPTION_REPEATED, .help = "Arguments."},
    {"pass-word", KM_OPTION_TEXT, .help = "A secret.", .secret = true},
    {0},
};
static const km_command_line server = {
    .name = "server", .max_operands = 3, .tables = (const km_option *const[]){table, NULL}, .is_server = true};

static km_options *options;
static char file[] = "/tmp/keymill-options-XXXXXX";

static KM_RESULT parse_words(const km_command_line *command, const char *const *words) {
    int count = 0;
    while (words[count])
        count++;
    km_options_free(&options);
    return km_options_parse(command, count, (char **)words, &options);
}
#define parse(...) parse_words(&server, (const char *const[]){"server", __VA_ARGS__, NULL})

static void save(km_span text) {
    assert_ok(km_file_write(file, text, 0600, true));
}

TEST(flags_and_operands_come_in_any_order) {
    assert_ok(parse("one", "--name=a=b", "-", "--size", "8MiB", "--no-safe", "--count=5", "--count=6", "--", "--wait"));
    assert_string_equal(km_options_text(options, "name"), "a=b");
    assert_int_equal(km_options_number(options, "size"), 8 << 20);
    assert_int_equal(km_options_number(options, "count"), 6);
    assert_false(km_options_switch(options, "safe"));
    assert_false(km_options_given(options, "wait"));
    assert_int_equal(km_options_number(options, "wait"), 300000);
    const char *const *operands = km_options_operands(options);
    assert_string_equal(operands[1], "-");
    assert_string_equal(operands[2], "--wait");
    assert_null(operands[3]);
}

TEST(lists_split_at_commas_and_replace_their_default) {
    assert_ok(parse("--listen", "a, b", "--listen=c", "--arg=--x=1,2"));
    const char *const *list = km_options_list(options, "listen");
    assert_string_equal(list[0], "a");
    assert_string_equal(list[1], "b");
    assert_string_equal(list[2], "c");
    assert_null(list[3]);
    assert_string_equal(km_options_list(options, "arg")[0], "--x=1,2");
}

TEST(mistakes_name_the_option) {
    assert_fails(parse("--nmae=x"), KM_INVALID, "unknown option --nmae");
    assert_fails(parse("--name"), KM_INVALID, "--name needs a value");
    assert_fails(parse("--name", "--safe"), KM_INVALID, "--name needs a value");
    assert_fails(parse("--count=101"), KM_INVALID, "--count: 101 is too large");
    assert_fails(parse("--count", "-1"), KM_INVALID, "at least 1");
    assert_fails(parse("--size=9999999999GiB"), KM_INVALID, "not a size");
    assert_fails(parse("--safe=maybe"), KM_INVALID, "neither true nor false");
    assert_fails(parse("--no-name"), KM_INVALID, "unknown option");
    assert_fails(parse("a", "b", "c", "d"), KM_INVALID, "too many arguments");
    const km_option needed[] = {{"dir", .required = true}, {0}};
    km_command_line command = {.tables = (const km_option *const[]){needed, NULL}};
    assert_fails(parse_words(&command, (const char *const[]){"", "--dir=", NULL}), KM_INVALID, "--dir is required");
}

TEST(a_flag_beats_a_variable_which_beats_the_file) {
    save(km_span_of("name = file\ncount = 7\nlisten = x\nlisten = y\narg = file\n"));
    setenv("KEYMILL_NAME", "variable", 1);
    setenv("KEYMILL_COUNT", "8", 1);
    assert_ok(parse("--config", file, "--count=9", "--arg=flag"));
    unsetenv("KEYMILL_COUNT");
    assert_string_equal(km_options_text(options, "name"), "variable");
    assert_int_equal(km_options_number(options, "count"), 9);
    assert_string_equal(km_options_list(options, "listen")[1], "y");
    assert_null(km_options_list(options, "arg")[1]);
    km_command_line tool = {.tables = server.tables};
    assert_ok(parse_words(&tool, (const char *const[]){"tool", NULL}));
    unsetenv("KEYMILL_NAME");
    assert_null(km_options_text(options, "name"));
}

TEST(a_config_file_may_be_as_editors_save_it) {
    save(km_span_of("\xEF\xBB\xBF# note\r\n\r\n\tname\t=\t' a # b '  # why\r\nsafe = No \r\narg = x#y # z"));
    assert_ok(parse("--config", file));
    assert_string_equal(km_options_text(options, "name"), " a # b ");
    assert_false(km_options_switch(options, "safe"));
    assert_string_equal(km_options_text(options, "arg"), "x#y");
    static const uint8_t utf16[] = {0xFF, 0xFE, 's', 0, 'i', 0, 'z', 0, 'e', 0, '=', 0, '9', 0};
    save(KM_SPAN(utf16));
    assert_ok(parse("--config", file));
    assert_int_equal(km_options_number(options, "size"), 9);
}

TEST(a_config_file_is_refused_with_the_line) {
    static const char *const cases[][2] = {{"\n\nnmae = x", "line 3: unknown option 'nmae'"},
                                           {"count = 1\ncount = 2", "line 2: count is set twice"},
                                           {"wait = soon", "line 1: wait: 'soon' is not a duration"},
                                           {"name = \"open", "line 1: the closing quote"},
                                           {"config = other", "unknown option 'config'"}};
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        save(km_span_of(cases[i][0]));
        assert_fails(parse("--config", file), KM_INVALID, cases[i][1]);
    }
}

TEST(a_secret_comes_from_a_file_or_a_variable_and_is_never_echoed) {
    save(km_span_of("hunter2\r\n"));
    assert_ok(parse("--pass-word-file", file));
    assert_string_equal(km_options_text(options, "pass-word"), "hunter2");
    setenv("KEYMILL_PASS_WORD_FILE", file, 1);
    assert_ok(parse("--safe"));
    assert_string_equal(km_options_text(options, "pass-word"), "hunter2");
    setenv("KEYMILL_PASS_WORD", "hunter2", 1);
    km_status refusals[] = {parse("--safe"), parse("--pass-word=hunter2"), parse("--password=hunter2"), KM_SUCCESS};
    unsetenv("KEYMILL_PASS_WORD");
    unsetenv("KEYMILL_PASS_WORD_FILE");
    refusals[3] = parse("--config", file);
    assert_fails(refusals[0], KM_INVALID, "keep one");
    assert_fails(refusals[1], KM_INVALID, "--pass-word-file FILE or set KEYMILL_PASS_WORD");
    assert_fails(refusals[3], KM_INVALID, "name = value");
    for (size_t i = 0; i < KM_COUNT(refusals); i++)
        assert_null(strstr(refusals[i].message, "hunter2"));
}

TEST(the_help_shows_each_option_as_it_is_given) {
    KM_AUTO(km_buffer) help = {0};
    km_options_help(&server, &help);
    static const char *const parts[] = {"--count N ",         "A count. (default: 3)",
                                        "--no-safe",          "--pass-word-file FILE",
                                        "$KEYMILL_PASS_WORD", "--config FILE"};
    for (size_t i = 0; i < KM_COUNT(parts); i++)
        assert_non_null(strstr(km_buffer_text(&help), parts[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_and_operands_come_in_any_order),
        cmocka_unit_test(lists_split_at_commas_and_replace_their_default),
        cmocka_unit_test(mistakes_name_the_option),
        cmocka_unit_test(a_flag_beats_a_variable_which_beats_the_file),
        cmocka_unit_test(a_config_file_may_be_as_editors_save_it),
        cmocka_unit_test(a_config_file_is_refused_with_the_line),
        cmocka_unit_test(a_secret_comes_from_a_file_or_a_variable_and_is_never_echoed),
        cmocka_unit_test(the_help_shows_each_option_as_it_is_given),
    };
    int failures = mkstemp(file) < 0 || cmocka_run_group_tests(tests, NULL, NULL);
    km_options_free(&options);
    remove(file);
    return failures;
}
