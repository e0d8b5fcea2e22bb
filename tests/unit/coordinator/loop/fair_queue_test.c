#include "coordinator/loop/fair_queue.h"

#include "tests/support/unit.h"

static km_job *take(km_fair_queue *queue) {
    km_job *job = km_fair_queue_peek(queue);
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

TEST(sifting_takes_out_the_late_and_the_cancelled) {
    km_fair_queue queue = {0};
    km_job late = {.cost_ns = 1, .deadline_us = 5}, cancelled = {.cost_ns = 2, .deadline_us = 50, .cancelled = true},
           live = {.cost_ns = 4, .deadline_us = 50};
    km_fair_queue_push(&queue, 1, &late);
    km_fair_queue_push(&queue, 2, &cancelled);
    km_fair_queue_push(&queue, 2, &live);
    km_job_list sifted = {0};
    km_fair_queue_sift(&queue, 10, &sifted);
    assert_ptr_equal(km_job_list_pop(&sifted), &late);
    assert_ptr_equal(km_job_list_pop(&sifted), &cancelled);
    assert_null(km_job_list_pop(&sifted));
    assert_int_equal(queue.owners, 1);
    assert_int_equal(km_fair_queue_owner_cost_ns(&queue, 2), 4);
    assert_ptr_equal(take(&queue), &live);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_owner_is_served_in_order),
        cmocka_unit_test(owners_get_equal_work_not_equal_counts),
        cmocka_unit_test(sifting_takes_out_the_late_and_the_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
