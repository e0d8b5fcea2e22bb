#include <math.h>

#include "common/base/utf8.h"
#include "common/formats/json.h"
#include "tests/support/unit.h"

static const km_json *parse(km_span text, km_arena *arena) {
    const km_json *root = NULL;
    assert_ok(km_json_parse(text, "text", arena, &root));
    return root;
}

TEST(the_tree_keeps_order_and_the_last_of_a_name_wins) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *root = parse(km_span_of(" {\"a\":1,\"l\":[true,null,\"\\u00e9\\n\"],\"a\":{\"b\":-7}} \n"), &arena);
    const km_json *list = km_json_get(root, "l");
    int64_t number = 0;
    assert_int_equal(list->count, 3);
    assert_true(km_json_true(list->first) && km_json_is(list->first->next, KM_JSON_NULL));
    assert_span_equal(km_json_string(list->first->next->next), km_span_of("\xc3\xa9\n"));
    assert_true(km_json_to_i64(km_json_get(km_json_get(root, "a"), "b"), &number) && number == -7);
    assert_null(km_json_get(km_json_get(root, "missing"), "b"));
}

TEST(numbers_keep_their_text_and_convert_only_if_they_fit) {
    KM_AUTO(km_arena) arena = {0};
    int64_t number = 0;
    const km_json *big = parse(km_span_of("123456789012345678901234567890123"), &arena);
    assert_span_equal(big->text, km_span_of("123456789012345678901234567890123"));
    assert_false(km_json_to_i64(big, &number));
    assert_false(km_json_to_i64(parse(km_span_of("9223372036854775808"), &arena), &number));
    assert_false(km_json_to_i64(parse(km_span_of("1.5"), &arena), &number));
    assert_true(km_json_to_i64(parse(km_span_of("-9223372036854775808"), &arena), &number) && number == INT64_MIN);
}

TEST(mistakes_are_refused_without_quoting_the_text) {
    static const char *const texts[] = {"",    " ",       "{",    "[1",   "{\"secret\":}", "tru",
                                        "1 2", "{} \"ab", "[1,]", "{}{}", "\"secret",      "/**/1"};
    KM_AUTO(km_arena) arena = {0};
    for (size_t i = 0; i < KM_COUNT(texts); i++) {
        const km_json *root = NULL;
        km_status status = km_json_parse(km_span_of(texts[i]), "body", &arena, &root);
        assert_fails(status, KM_INVALID, "the body is not JSON");
        assert_null(strstr(status.message, "secret"));
    }
}

TEST(depth_and_count_have_limits) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) text = {0};
    const km_json *root = NULL;
    for (size_t i = 0; i < 2 * (size_t)KM_JSON_MAX_DEPTH; i++)
        km_buffer_append_byte(&text, i < KM_JSON_MAX_DEPTH ? '[' : ']');
    parse(km_buffer_span(&text), &arena);
    text.data[KM_JSON_MAX_DEPTH] = '[';
    assert_fails(km_json_parse(km_buffer_span(&text), "x", &arena, &root), KM_INVALID, "deeper");

    km_buffer_truncate(&text, 1);
    for (size_t i = 0; i < KM_JSON_MAX_VALUES; i++)
        km_json_put_null(&text, NULL);
    km_json_end_array(&text);
    assert_fails(km_json_parse(km_buffer_span(&text), "x", &arena, &root), KM_INVALID, "values");
}

TEST(the_writer_places_commas_and_escapes) {
    KM_AUTO(km_buffer) out = {0};
    km_json_begin_object(&out, NULL);
    km_json_put_text(&out, "a\"", "{\\\n\x01\xff\xc3\xa9:");
    km_json_begin_array(&out, "l");
    km_json_put_int(&out, NULL, INT64_MIN);
    km_json_put_double(&out, NULL, NAN);
    km_json_put_base64(&out, NULL, km_span_of("a"));
    km_json_end_array(&out);
    km_json_put_bool(&out, "b", false);
    km_json_end_object(&out);
    assert_string_equal(km_buffer_text(&out), "{\"a\\\"\":\"{\\\\\\n\\u0001\\ufffd\xc3\xa9:\","
                                              "\"l\":[-9223372036854775808,null,\"YQ==\"],\"b\":false}");
}

TEST(control_characters_are_escaped_and_their_neighbours_are_not) {
    static const struct {
        uint8_t utf8[4];
        const char *escape;
    } characters[] = {
        {{0x7f}, "\\u007f"},
        {{0xc2, 0x9b}, "\\u009b"},
        {{0xc2, 0xa0}, NULL},
        {{0xd8, 0x9c}, "\\u061c"},
        {{0xe2, 0x80, 0x8d}, NULL},
        {{0xe2, 0x80, 0x8f}, "\\u200f"},
        {{0xe2, 0x80, 0xa8}, "\\u2028"},
        {{0xe2, 0x80, 0xae}, "\\u202e"},
        {{0xe2, 0x80, 0xaf}, NULL},
        {{0xe2, 0x81, 0xa9}, "\\u2069"},
    };
    for (size_t i = 0; i < KM_COUNT(characters); i++) {
        KM_AUTO(km_arena) arena = {0};
        KM_AUTO(km_buffer) written = {0};
        KM_AUTO(km_buffer) copied = {0};
        const char *raw = (const char *)characters[i].utf8;
        const char *wanted = km_arena_printf(&arena, "\"%s\"", characters[i].escape ? characters[i].escape : raw);
        km_json_put_text(&written, NULL, raw);
        km_json_copy_printable(&copied, km_span_of(km_arena_printf(&arena, "\"%s\"", raw)));
        assert_string_equal(km_buffer_text(&written), wanted);
        assert_string_equal(km_buffer_text(&copied), wanted);
        assert_span_equal(km_json_string(parse(km_buffer_span(&written), &arena)), km_span_of(raw));
    }
}

TEST(any_bytes_are_written_as_valid_json_and_text_comes_back) {
    uint64_t seed = test_seed();
    for (int round = 0; round < 500; round++) {
        KM_AUTO(km_arena) arena = {0};
        KM_AUTO(km_buffer) out = {0};
        uint8_t bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)(test_random(&seed) % (round % 2 ? 256 : 128));
        km_json_put_string(&out, NULL, KM_SPAN(bytes));
        assert_true(km_utf8_valid(km_buffer_span(&out)));
        km_span read = km_json_string(parse(km_buffer_span(&out), &arena));
        assert_true(round % 2 || km_span_equal(read, KM_SPAN(bytes)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tree_keeps_order_and_the_last_of_a_name_wins),
        cmocka_unit_test(numbers_keep_their_text_and_convert_only_if_they_fit),
        cmocka_unit_test(mistakes_are_refused_without_quoting_the_text),
        cmocka_unit_test(depth_and_count_have_limits),
        cmocka_unit_test(the_writer_places_commas_and_escapes),
        cmocka_unit_test(control_characters_are_escaped_and_their_neighbours_are_not),
        cmocka_unit_test(any_bytes_are_written_as_valid_json_and_text_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
