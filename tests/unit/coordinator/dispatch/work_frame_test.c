#include "coordinator/dispatch/work_frame.h"

#include "common/formats/protobuf.h"
#include "tests/support/unit.h"

TEST(a_version_travels_once_and_a_large_request_ends_the_frame) {
    KM_AUTO(km_secret) large = km_secret_new(KM_KIB(150));
    km_job_version first = {.record = km_span_of("\x18\x01")}, second = {.record = km_span_of("\x18\x02")};
    km_job jobs[] = {
        {.operation = 16, .version = &first, .request = km_span_of("a")},
        {.operation = 18, .version = &first, .target_version = &second, .request = km_secret_span(&large)}};
    KM_AUTO(km_buffer) bytes = {0};
    km_work_frame frame = km_work_frame_open(&bytes, 42, KM_COST_ASYMMETRIC);
    for (size_t i = 0; i < KM_COUNT(jobs); i++) {
        assert_true(km_work_frame_fits(&frame, &jobs[i]));
        km_work_frame_add(&frame, &jobs[i]);
    }
    assert_false(km_work_frame_fits(&frame, &jobs[0]));
    km_work_frame_close(&frame);
    km_buffer_append(&bytes, frame.tail);

    KM_AUTO(km_arena) arena = {0};
    Pb__ToWorker *message = NULL;
    assert_ok(km_unpack_strict(&pb__to_worker__descriptor, km_buffer_span(&bytes), &arena, &message));
    assert_int_equal(message->work->frame_id, 42);
    assert_true(message->work->asymmetric);
    assert_int_equal(message->work->n_versions, 2);
    assert_int_equal(message->work->jobs[1]->version, 1);
    assert_int_equal(message->work->versions[message->work->jobs[1]->target_version - 1]->number, 2);
    assert_int_equal(message->work->jobs[1]->request.len, large.len);
}

TEST(requests_share_a_frame_while_they_fit) {
    KM_AUTO(km_secret) request = km_secret_new(KM_KIB(70));
    km_job job = {.operation = 16, .request = km_secret_span(&request)};
    KM_AUTO(km_buffer) bytes = {0};
    km_work_frame frame = km_work_frame_open(&bytes, 42, KM_COST_SYMMETRIC);
    while (km_work_frame_fits(&frame, &job))
        km_work_frame_add(&frame, &job);
    assert_int_equal(frame.job_count, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_travels_once_and_a_large_request_ends_the_frame),
        cmocka_unit_test(requests_share_a_frame_while_they_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
