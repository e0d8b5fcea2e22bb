// Budgets that three loops share. One thread runs the loops in turn, so the tests decide which acts when.
#include "common/net/loop/budget.h"

#include "tests/support/unit.h"

enum { LOOPS = 3, LIMIT = 800, PIECE = 10 };

static km_loop loops[LOOPS];
static struct holder {
    km_budget budget;
    size_t evictable;
} holders[LOOPS];

static bool evict_piece(km_budget *budget, const void *spared) {
    (void)spared;
    struct holder *holder = KM_CONTAINER(budget, struct holder, budget);
    if (holder->evictable == 0)
        return false;
    holder->evictable -= PIECE;
    km_budget_change(budget, PIECE, 0);
    return true;
}

static void grow(size_t index, size_t evictable, size_t pinned) {
    holders[index].evictable += evictable;
    km_budget_change(&holders[index].budget, 0, evictable + pinned);
    km_budget_make_room(&holders[index].budget, NULL);
}

static void run_loops(void) {
    for (size_t turn = 0; turn < (size_t)LOOPS * LOOPS; turn++)
        event_base_loop(loops[turn % LOOPS].base, EVLOOP_NONBLOCK);
}

static int open_loops(void **state) {
    (void)state;
    for (size_t i = 0; i < LOOPS; i++)
        assert_ok(km_loop_open(&loops[i]));
    return 0;
}

static int set_up(void **state) {
    (void)state;
    for (size_t i = 0; i < LOOPS; i++) {
        holders[i] = (struct holder){0};
        km_budget_open(&holders[i].budget, LIMIT, evict_piece, &loops[i], i > 0 ? &holders[0].budget : NULL);
    }
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    run_loops();
    for (size_t i = 0; i < LOOPS; i++)
        km_budget_close(&holders[i].budget);
    return 0;
}

TEST(one_loop_may_use_the_whole_limit) {
    grow(1, LIMIT, 0);
    assert_int_equal(holders[1].evictable, LIMIT);
    grow(1, PIECE, 0);
    assert_int_equal(holders[1].evictable, LIMIT);
}

TEST(the_loop_that_holds_the_most_makes_room_for_another) {
    grow(0, 700, 0);
    grow(1, 150, 0);
    assert_false(km_budget_must_evict(&holders[1].budget));
    assert_true(km_budget_must_evict(&holders[0].budget));
    run_loops();
    assert_int_equal(holders[0].evictable, 650);
    assert_int_equal(holders[1].evictable, 150);
}

TEST(a_loop_that_does_not_act_lets_the_total_pass_the_limit_by_an_eighth_at_most) {
    grow(0, LIMIT, 0);
    grow(1, 300, 0);
    assert_int_equal(holders[1].evictable, LIMIT / 8);
}

TEST(a_loop_with_nothing_to_give_up_passes_the_task_on) {
    grow(0, 0, 600);
    grow(1, 150, 0);
    grow(2, 100, 0);
    run_loops();
    assert_int_equal(holders[1].evictable + holders[2].evictable, LIMIT - 600);
}

TEST(whatever_the_order_the_total_settles_within_the_limit) {
    uint64_t seed = test_seed();
    for (int round = 0; round < 500; round++) {
        for (uint32_t steps = test_random(&seed) % 5; steps > 0; steps--)
            grow(test_random(&seed) % LOOPS, (size_t)(test_random(&seed) % 12) * PIECE, 0);
        run_loops();
        assert_in_range(holders[0].evictable + holders[1].evictable + holders[2].evictable, 0, LIMIT);
    }
}

#define WITH_BUDGETS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_BUDGETS(one_loop_may_use_the_whole_limit),
        WITH_BUDGETS(the_loop_that_holds_the_most_makes_room_for_another),
        WITH_BUDGETS(a_loop_that_does_not_act_lets_the_total_pass_the_limit_by_an_eighth_at_most),
        WITH_BUDGETS(a_loop_with_nothing_to_give_up_passes_the_task_on),
        WITH_BUDGETS(whatever_the_order_the_total_settles_within_the_limit),
    };
    return cmocka_run_group_tests(tests, open_loops, NULL);
}
