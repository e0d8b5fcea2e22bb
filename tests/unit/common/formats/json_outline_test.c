#include <yajl/yajl_parse.h>

#include "common/formats/json.h"
#include "common/formats/json_outline.h"
#include "common/formats/json_plain.h"
#include "tests/support/unit.h"

TEST(a_plain_run_ends_at_the_first_other_character) {
    for (size_t len = 1; len <= 170; len++) {
        uint8_t *text = memset(km_alloc(len, 1), 'x', len);
        for (size_t place = 0; place < len; place++) {
            for (int c = 0; c < 256; c++) {
                text[place] = (uint8_t)c;
                bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
                if (km_json_plain_len((km_span){text, len}) != (is_plain ? len : place))
                    FAIL("the byte %d at place %zu of %zu was misjudged", c, place, len);
            }
            text[place] = 'x';
        }
        free(text);
    }
}

TEST(only_plain_strings_are_emptied_and_only_so_many) {
    KM_AUTO(km_json_outline) outline = {0};
    km_json_outline_make(&outline, km_span_of("[\"ab\",\"c\\\"d\",\"\",\"e\",\"f\",\"\"]"), 3);
    assert_string_equal(km_buffer_text(&outline.text), "[\"\",\"c\\\"d\",\"\",\"\",\"f\",\"\"]");
    static const char *const strings[] = {"ab", "", "e", ""};
    for (size_t i = 0; i < KM_COUNT(strings); i++)
        assert_true(km_span_is(km_json_outline_take_string(&outline), strings[i]));
}

static KM_RESULT make_outline(void *outline) {
    km_json_outline_make(outline, km_span_of("[\"secret\\n\",\"plain\"]"), SIZE_MAX);
    return KM_SUCCESS;
}

TEST(what_was_written_before_a_panic_is_within_what_gets_wiped) {
    // The list of strings claims to be at a buffer's ceiling, so the first plain string cannot be added.
    km_json_outline outline = {.strings.len = KM_MIB(1024)};
    assert_fails(km_catch_panic(make_outline, &outline), KM_BUSY, "1 GiB");
    assert_true(km_span_starts_with(km_buffer_span(&outline.text), "[\"secret\\n\","));
    km_buffer_free(&outline.text);
}

TEST(errors_give_their_place_in_the_source) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *root = NULL;
    assert_fails(km_json_parse(km_span_of("{\"abc\":\"defgh\"} \"ij\""), "text", &arena, &root), KM_INVALID, "byte 15");
    assert_fails(km_json_parse(km_span_of("[\"abc\",\"defgh\",?,\"ij\"]"), "text", &arena, &root), KM_INVALID,
                 "byte 16");
}

static int collect_string(void *strings, const uint8_t *text, size_t len) {
    km_buffer_append_sized(strings, (km_span){text, len});
    return true;
}

// Whether yajl takes the text itself. It collects the names and strings.
static bool parse_directly(km_span text, km_buffer *strings) {
    static const yajl_callbacks callbacks = {.yajl_string = collect_string, .yajl_map_key = collect_string};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, strings);
    yajl_config(parser, yajl_dont_validate_strings, 1);
    bool taken =
        yajl_parse(parser, text.data, text.len) == yajl_status_ok && yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return taken;
}

// An object of strings. Some of their pieces end a string early, or spoil it.
static void draw_text(uint64_t *seed, km_buffer *out) {
    static const char *const pieces[] = {"a",   "Zm9vYmFyZm9vYmFy", "{",       ":",        " ",    "\\\"", "\\\\",
                                         "\\/", "\\u0000",          "\\ud83d", "\xc3\xa9", "\x7f", "\"",   "\\",
                                         "\n",  "\",\"b\":\""};
    km_buffer_append_byte(out, '{');
    for (uint32_t i = 0, strings = 2 + test_random(seed) % 3 * 2; i < strings; i++) {
        km_buffer_append_byte(out, '"');
        for (uint32_t left = test_random(seed) % 4; left > 0; left--)
            km_buffer_append_text(out, pieces[test_random(seed) % KM_COUNT(pieces)]);
        km_buffer_append_text(out, i % 2 == 0 ? "\":" : "\",");
    }
    out->data[out->len - 1] = '}';
}

TEST(the_outline_changes_neither_what_is_json_nor_its_strings) {
    enum { TEXTS = 20000 };
    uint64_t seed = test_seed();
    size_t accepted = 0;
    for (int i = 0; i < TEXTS; i++) {
        KM_AUTO(km_arena) arena = {0};
        KM_AUTO(km_buffer) text = {0};
        KM_AUTO(km_buffer) wanted = {0};
        KM_AUTO(km_buffer) strings = {0};
        draw_text(&seed, &text);
        const km_json *root = NULL;
        km_status status =
            (i % 2 ? km_json_parse : km_json_parse_borrowing)(km_buffer_span(&text), "text", &arena, &root);
        if ((status.code == KM_OK) != parse_directly(km_buffer_span(&text), &wanted))
            FAIL("misjudged: %s", km_buffer_text(&text));
        if (status.code != KM_OK)
            continue;

        KM_JSON_EACH(member, root) {
            km_buffer_append_sized(&strings, member->name);
            km_buffer_append_sized(&strings, member->text);
        }
        assert_span_equal(km_buffer_span(&strings), km_buffer_span(&wanted));
        accepted++;
    }
    assert_in_range(accepted, TEXTS / 10, TEXTS - TEXTS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_run_ends_at_the_first_other_character),
        cmocka_unit_test(only_plain_strings_are_emptied_and_only_so_many),
        cmocka_unit_test(what_was_written_before_a_panic_is_within_what_gets_wiped),
        cmocka_unit_test(errors_give_their_place_in_the_source),
        cmocka_unit_test(the_outline_changes_neither_what_is_json_nor_its_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
