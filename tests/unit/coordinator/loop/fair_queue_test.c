#include "coordinator/loop/fair_queue.h"

#include "tests/support/unit.h"

static km_job *take(km_fair_queue *queue) {
    km_job *job = km_fair_queue_peek(queue);
    if (job)
        km_fair_queue_pop(queue);
    return job;
}

enum { COMMON = 1, RARE = 2, OTHER_RARE = 3 };
static const km_consumer limited = {.excluded.words = {1U << RARE | 1U << OTHER_RARE}, .kind = 1};

static km_job *take_common(km_fair_queue *queue) {
    km_job *job = km_fair_queue_peek_for(queue, &limited);
    if (job)
        km_fair_queue_pop(queue);
    return job;
}

TEST(one_owner_is_served_in_order) {
    km_fair_queue queue = {0};
    km_job jobs[3] = {{.cost_ns = 5000000}, {.cost_ns = 1}, {.cost_ns = 5000000}};
    for (size_t i = 0; i < KM_COUNT(jobs); i++)
        km_fair_queue_push(&queue, 1, &jobs[i]);
    for (size_t i = 0; i < KM_COUNT(jobs); i++)
        assert_ptr_equal(take(&queue), &jobs[i]);
    assert_null(take(&queue));
    assert_int_equal(queue.cost_ns, 0);
}

TEST(owners_get_equal_work_not_equal_counts) {
    static km_job slow[100], quick[4000];
    km_fair_queue queue = {0};
    for (size_t i = 0; i < KM_COUNT(slow); i++) {
        slow[i].cost_ns = 4000000;
        km_fair_queue_push(&queue, 1, &slow[i]);
    }
    for (size_t i = 0; i < KM_COUNT(quick); i++) {
        quick[i].cost_ns = 20000;
        km_fair_queue_push(&queue, 2, &quick[i]);
    }
    unsigned slow_served = 0;
    for (const km_job *job = NULL; job != &quick[KM_COUNT(quick) - 1];) {
        job = take(&queue);
        slow_served += job->cost_ns > 20000;
    }
    assert_in_range(slow_served, 19, 21);
    while (take(&queue))
        continue;
}

TEST(the_late_and_the_cancelled_are_taken_out) {
    km_fair_queue queue = {0};
    km_job late = {.cost_ns = 1, .deadline_us = 5}, cancelled = {.cost_ns = 2, .deadline_us = 50, .cancelled = true},
           live = {.cost_ns = 4, .deadline_us = 50};
    km_fair_queue_push(&queue, 1, &late);
    km_fair_queue_push(&queue, 2, &cancelled);
    km_fair_queue_push(&queue, 2, &live);
    km_job_list abandoned = {0};
    km_fair_queue_take_abandoned(&queue, 10, &abandoned);
    assert_ptr_equal(km_job_list_pop(&abandoned), &late);
    assert_ptr_equal(km_job_list_pop(&abandoned), &cancelled);
    assert_null(km_job_list_pop(&abandoned));
    assert_int_equal(queue.owners, 1);
    assert_int_equal(km_fair_queue_owner_cost_ns(&queue, 2), 4);
    assert_ptr_equal(take(&queue), &live);
}

TEST(jobs_that_are_passed_over_hold_up_no_others_and_keep_their_order) {
    km_fair_queue queue = {0};
    km_job jobs[] = {{.capability = RARE},   {.capability = OTHER_RARE}, {.capability = RARE},
                     {.capability = COMMON}, {.capability = COMMON},     {.capability = RARE}};
    for (size_t i = 0; i < KM_COUNT(jobs); i++) {
        jobs[i].arrived_us = (int64_t)i;
        km_fair_queue_push(&queue, 1, &jobs[i]);
    }
    assert_ptr_equal(take_common(&queue), &jobs[3]);
    for (size_t i = 0; i < 3; i++)
        assert_ptr_equal(take(&queue), &jobs[i]);
    assert_ptr_equal(take(&queue), &jobs[4]);
    assert_null(take_common(&queue));
    assert_ptr_equal(take(&queue), &jobs[5]);
    assert_int_equal(queue.owners, 0);
}

// The consumers alternate and take one job each, as HSMs do. That is when shared turns would fall into step.
static void check_shares(uint32_t cost_ns) {
    static km_job jobs[3][300];
    km_fair_queue queue = {0};
    for (size_t owner = 0; owner < 3; owner++) {
        for (size_t i = 0; i < KM_COUNT(jobs[0]); i++) {
            km_capability rare = i % 2 ? RARE : OTHER_RARE;
            jobs[owner][i] = (km_job){.cost_ns = cost_ns, .capability = owner == 0 ? rare : COMMON};
            km_fair_queue_push(&queue, owner + 1, &jobs[owner][i]);
        }
    }

    unsigned rare_served = 0;
    for (int round = 0; round < 300; round++) {
        assert_int_equal(take_common(&queue)->capability, COMMON);
        if (take(&queue)->capability != COMMON)
            rare_served++;
    }
    assert_in_range(rare_served, 95, 105);
    while (take(&queue))
        continue;
}

TEST(an_owner_with_rare_jobs_gets_its_share_of_the_consumer_that_can_do_them) {
    check_shares(25000);
    check_shares(100000);
    check_shares(4000000);
}

TEST(a_job_that_was_passed_over_still_meets_its_deadline) {
    km_fair_queue queue = {0};
    km_job late = {.cost_ns = 1, .capability = RARE, .deadline_us = 5};
    km_fair_queue_push(&queue, 1, &late);
    assert_null(take_common(&queue));
    km_job_list abandoned = {0};
    km_fair_queue_take_abandoned(&queue, 10, &abandoned);
    assert_ptr_equal(abandoned.head, &late);
    assert_int_equal(queue.owners + queue.count + queue.cost_ns, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_owner_is_served_in_order),
        cmocka_unit_test(owners_get_equal_work_not_equal_counts),
        cmocka_unit_test(the_late_and_the_cancelled_are_taken_out),
        cmocka_unit_test(jobs_that_are_passed_over_hold_up_no_others_and_keep_their_order),
        cmocka_unit_test(an_owner_with_rare_jobs_gets_its_share_of_the_consumer_that_can_do_them),
        cmocka_unit_test(a_job_that_was_passed_over_still_meets_its_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
