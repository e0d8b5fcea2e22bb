#include "common/base/index.h"

#include "tests/support/unit.h"

static bool holds(const km_index *index, const km_indexed *item) {
    const km_indexed *each = km_index_chain(index, item->hash);
    while (each && each != item)
        each = each->next;
    return each != NULL;
}

TEST(it_holds_what_was_added_and_not_removed_while_it_grows) {
    enum { ITEMS = 3000 };
    static km_indexed items[ITEMS];
    static bool added[ITEMS];
    uint64_t seed = test_seed();
    KM_AUTO(km_index) index = {0};
    assert_false(holds(&index, &items[0]));
    for (int step = 0; step < 4 * ITEMS; step++) {
        size_t i = test_random(&seed) % ITEMS;
        if (added[i])
            km_index_remove(&index, &items[i]);
        else // Every other item has one of a few hashes, which makes long chains.
            km_index_add(&index, &items[i], (uint32_t)test_random(&seed) % (i % 2 ? UINT32_MAX : 50));
        added[i] = !added[i];
    }
    size_t count = 0;
    for (size_t i = 0; i < ITEMS; i++) {
        assert_int_equal(holds(&index, &items[i]), added[i]);
        count += added[i];
    }
    assert_int_equal(index.count, count);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_holds_what_was_added_and_not_removed_while_it_grows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
