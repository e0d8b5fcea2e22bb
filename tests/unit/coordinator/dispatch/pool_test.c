// The loop never runs here: the tests set its clock, and call the tick themselves.
#include "common/base/clock.h"
#include "common/protocol/method.h"
#include "coordinator/dispatch/pool_internal.h"
#include "tests/support/unit.h"

static km_loop loop;
static km_timer flush;
static km_pool *pool;
static km_status outcome;

static void job_finished(km_job *job, const km_status *status, km_span response) {
    (void)job;
    (void)response;
    outcome = *status;
}

// A worker that verifies with the first key type, and may also sign with it. It serves objects, as every new one does.
static void join(km_worker *worker, bool signs) {
    *worker = (km_worker){0};
    Pb__Hello *hello = worker->hello = km_pb_new(&worker->arena, &pb__hello__descriptor);
    hello->capabilities = KM_ARENA_NEW(&worker->arena, const char *, km_key_type_count + 2);
    for (size_t i = 0; i < km_key_type_count; i++)
        hello->capabilities[hello->n_capabilities++] =
            km_arena_printf(&worker->arena, "%s:object", km_key_types[i].name);
    hello->capabilities[hello->n_capabilities++] = km_arena_printf(&worker->arena, "%s:verify", km_key_types[0].name);
    if (signs)
        hello->capabilities[hello->n_capabilities++] = km_arena_printf(&worker->arena, "%s:sign", km_key_types[0].name);
    km_pool_add(pool, worker);
}

static void leave(km_worker *worker) {
    km_pool_remove(pool, worker);
    km_arena_free(&worker->arena);
}

static km_job signing_job(void) {
    return (km_job){.finished = job_finished,
                    .deadline_us = INT64_MAX,
                    .capability = km_capability_of(&km_key_types[0], KM_METHOD_SIGN)};
}

static void pass_ms(int64_t ms) {
    loop.now_us += ms * KM_US_PER_MS;
    km_pool_tick(pool, ms * KM_US_PER_MS);
}

static km_job *take(const km_worker *worker) {
    km_fair_queue *queue = &pool->backlogs[KM_COST_SYMMETRIC].queue;
    km_job *job = km_fair_queue_peek_for(queue, &worker->consumer);
    if (job)
        km_fair_queue_pop(queue);
    return job;
}

TEST(a_job_waits_a_second_for_its_only_worker_to_be_replaced) {
    km_worker limited, capable;
    join(&limited, false);
    join(&capable, true);
    km_job job = signing_job();
    assert_ok(km_pool_submit(pool, 1, &job, INT64_MAX));

    leave(&capable);
    pass_ms(999);
    assert_null(take(&limited));
    join(&capable, true);
    pass_ms(2000);
    assert_null(take(&limited));
    assert_ptr_equal(take(&capable), &job);

    leave(&capable);
    assert_ok(km_pool_submit(pool, 1, &job, INT64_MAX));
    pass_ms(1000);
    assert_ptr_equal(take(&limited), &job);
    leave(&limited);
}

TEST(a_retry_is_refused_once_its_only_worker_has_been_draining_for_a_second) {
    km_worker limited, capable;
    join(&limited, false);
    join(&capable, true);
    km_job job = signing_job();
    km_job_list_push(&pool->backlogs[KM_COST_SYMMETRIC].retries, &job);
    outcome = KM_SUCCESS;

    capable.draining = true;
    km_pool_recount(pool);
    pass_ms(999);
    assert_ok(outcome);
    pass_ms(1);
    assert_int_equal(outcome.code, KM_UNAVAILABLE);
    leave(&capable);
    assert_true(km_worker_may_retry(&limited, &job));
    leave(&limited);
}

TEST(workers_that_lack_the_same_are_of_one_kind) {
    km_worker workers[4];
    join(&workers[0], false);
    join(&workers[1], false);
    pass_ms(1000);
    assert_int_equal(workers[0].consumer.kind, 0);
    assert_int_equal(workers[1].consumer.kind, 0);

    join(&workers[2], true);
    join(&workers[3], false);
    for (size_t i = 0; i < KM_COUNT(workers); i++)
        assert_int_equal(workers[i].consumer.kind, i == 2 ? 0 : 1);
    for (size_t i = 0; i < KM_COUNT(workers); i++)
        leave(&workers[i]);
}

static bool is_concurrent(const char *backend, uint32_t concurrent_frames) {
    Pb__Hello hello = PB__HELLO__INIT;
    hello.backend = backend;
    hello.concurrent_frames = concurrent_frames;
    km_worker worker = {.hello = &hello};
    km_pool_add(pool, &worker);
    km_pool_remove(pool, &worker);
    return worker.runs_frames_concurrently;
}

TEST(the_hello_says_whether_frames_run_side_by_side_and_for_release_1_0_0_the_backend_does) {
    assert_true(is_concurrent("software", 2));
    assert_false(is_concurrent("pkcs11", 1));
    assert_false(is_concurrent("software", 0));
    assert_true(is_concurrent("pkcs11", 0));
}

static int open_pool(void **state) {
    (void)state;
    assert_ok(km_loop_open(&loop));
    km_timer_init(&flush, &loop, NULL, NULL);
    pool = km_pool_new(&loop, &flush, "software", "");
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_waits_a_second_for_its_only_worker_to_be_replaced),
        cmocka_unit_test(a_retry_is_refused_once_its_only_worker_has_been_draining_for_a_second),
        cmocka_unit_test(workers_that_lack_the_same_are_of_one_kind),
        cmocka_unit_test(the_hello_says_whether_frames_run_side_by_side_and_for_release_1_0_0_the_backend_does),
    };
    return cmocka_run_group_tests(tests, open_pool, NULL);
}
