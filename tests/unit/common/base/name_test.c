#include "common/base/name.h"

#include "tests/support/unit.h"

static bool matches(const char *pattern, const char *name) {
    return km_name_matches(km_span_of(pattern), km_span_of(name));
}

TEST(names_have_dots_and_dashes_only_inside) {
    const char *const good[] = {"a", "_", "Orders-2.eu", "a--b"}, *const bad[] = {"",    "-a", "a.",      "a/b",
                                                                                  "a b", "a*", "\xc3\xa9"};
    for (size_t i = 0; i < KM_COUNT(good); i++)
        assert_true(km_name_valid(km_span_of(good[i])));
    for (size_t i = 0; i < KM_COUNT(bad); i++)
        assert_false(km_name_valid(km_span_of(bad[i])));
    assert_false(km_name_valid((km_span){(const uint8_t *)"a\0b", 3}));
}

TEST(a_pattern_covers_the_whole_name) {
    assert_true(matches("orders-*", "orders-eu"));
    assert_true(matches("orders-*", "orders-"));
    assert_false(matches("orders-*", "my-orders-eu"));
    assert_false(matches("orders", "orders2"));
    assert_false(matches("", "a"));
}

static bool matches_slowly(const char *pattern, const char *name) {
    if (*pattern == '*')
        return matches_slowly(pattern + 1, name) || (*name && matches_slowly(pattern, name + 1));
    return *pattern == *name && (!*name || matches_slowly(pattern + 1, name + 1));
}

TEST(matching_agrees_with_the_recursive_definition) {
    uint64_t seed = test_seed();
    for (int round = 0; round < 20000; round++) {
        char pattern[8] = {0}, name[10] = {0};
        for (size_t i = 0, len = test_random(&seed) % sizeof pattern; i < len; i++)
            pattern[i] = "ab*"[test_random(&seed) % 3];
        for (size_t i = 0, len = test_random(&seed) % sizeof name; i < len; i++)
            name[i] = "ab"[test_random(&seed) % 2];
        assert_int_equal(matches(pattern, name), matches_slowly(pattern, name));
    }
}

// A matcher that went back in the name would need a million million steps, and run into the test's timeout.
TEST(a_long_near_miss_is_read_only_once) {
    enum { BYTES = 1 << 20 };
    static char pattern[BYTES + 4], name[2 * BYTES + 1];
    memset(name, 'a', sizeof name - 1);
    memset(pattern, 'a', BYTES);
    pattern[0] = '*';
    pattern[BYTES] = 'b';
    assert_false(matches(pattern, name));
    pattern[BYTES + 1] = '*';
    assert_false(matches(pattern, name));
    name[sizeof name - 2] = 'b';
    assert_true(matches(pattern, name));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_have_dots_and_dashes_only_inside),
        cmocka_unit_test(a_pattern_covers_the_whole_name),
        cmocka_unit_test(matching_agrees_with_the_recursive_definition),
        cmocka_unit_test(a_long_near_miss_is_read_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
