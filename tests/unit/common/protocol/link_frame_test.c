#include "common/protocol/link_frame.h"

#include "common/formats/protobuf.h"
#include "tests/support/unit.h"

static void assert_next_job(km_span *work, const km_frame_job *expected) {
    km_frame_job job;
    assert_true(km_work_take_job(work, &job));
    assert_int_equal(job.operation, expected->operation);
    assert_int_equal(job.version, expected->version);
    assert_int_equal(job.target_version, expected->target_version);
    assert_span_equal(job.request, expected->request);
}

TEST(work_is_read_as_it_was_written) {
    const km_span first = km_span_of("\x18\x01"), second = km_span_of("\x18\x02");
    const km_frame_job jobs[] = {
        {.operation = 16, .version = 1, .request = km_span_of("copied")},
        {.operation = 25, .request = km_span_of("")},
        {.operation = 18, .version = 1, .target_version = 2, .request = km_span_of("sent after the buffer")},
    };
    KM_AUTO(km_buffer) message = {0};
    size_t opened = km_work_open(&message, UINT64_MAX, true);
    km_work_put_version(&message, first);
    km_work_put_job(&message, &jobs[0]);
    km_work_put_job(&message, &jobs[1]);
    km_work_put_version(&message, second);
    km_work_put_job_head(&message, &jobs[2]);
    km_work_close(&message, opened, jobs[2].request.len);
    km_span work = {0};
    assert_false(km_work_of_message(km_buffer_span(&message), &work));
    km_buffer_append(&message, jobs[2].request);

    assert_true(km_work_of_message(km_buffer_span(&message), &work));
    km_work_start start = km_work_peek(work);
    assert_true(start.asymmetric && start.has_job);
    assert_int_equal(start.job.operation, 16);

    km_work_summary summary;
    KM_AUTO(km_buffer) versions = {0};
    assert_ok(km_work_check(work, &summary, &versions));
    assert_int_equal(summary.frame_id, UINT64_MAX);
    assert_int_equal(summary.job_count, KM_COUNT(jobs));
    assert_span_equal(km_work_version(&versions, 1), first);
    assert_span_equal(km_work_version(&versions, 2), second);
    assert_int_equal(km_work_version(&versions, 0).len, 0);
    assert_int_equal(km_work_version(&versions, 3).len, 0);
    for (size_t i = 0; i < KM_COUNT(jobs); i++)
        assert_next_job(&work, &jobs[i]);
}

TEST(a_malformed_job_does_not_hide_the_next) {
    km_span work = km_span_of("\x1a\x01\x08\x1a\x05\x08\x19\x22\x01x");
    km_work_summary summary;
    assert_ok(km_work_check(work, &summary, NULL));
    assert_int_equal(summary.job_count, 2);
    assert_false(km_work_peek(work).has_job);

    km_frame_job job;
    assert_false(km_work_take_job(&work, &job));
    assert_next_job(&work, &(km_frame_job){.operation = 25, .request = km_span_of("x")});
}

TEST(done_is_read_as_it_was_written_also_by_protobuf_c) {
    KM_AUTO(km_buffer) message = {0};
    size_t opened = km_done_open(&message, 42);
    km_open_response response = km_done_open_response(&message);
    km_buffer_append_text(&message, "ok");
    km_done_close_response(&message, response);
    km_done_put_failure(&message, &(km_status){.code = KM_BUSY, .message = "later"});
    km_done_close(&message, opened);

    km_span done = {0};
    uint64_t id = 0;
    size_t count = 0;
    assert_true(km_done_of_message(km_buffer_span(&message), &done));
    assert_ok(km_done_check(done, &id, &count));
    assert_int_equal(id, 42);
    assert_int_equal(count, 2);
    km_outcome success = km_done_next(&done);
    km_outcome failure = km_done_next(&done);
    assert_int_equal(success.code, KM_OK);
    assert_true(km_span_is(success.response, "ok"));
    assert_int_equal(failure.code, KM_BUSY);
    assert_true(km_span_is(failure.message, "later"));

    KM_AUTO(km_arena) arena = {0};
    Pb__ToCoordinator *theirs = NULL;
    assert_ok(km_unpack_strict(&pb__to_coordinator__descriptor, km_buffer_span(&message), &arena, &theirs));
    assert_int_equal(theirs->done->frame_id, 42);
    assert_span_equal(km_pb_span(theirs->done->outcomes[0]->response), success.response);
    assert_string_equal(theirs->done->outcomes[1]->message, "later");
}

TEST(outcomes_come_in_order) {
    km_span done = km_span_of("\x12\x04\x1a\x02ok\x08\x07\x12\x06\x08\x03\x12\x02no");
    uint64_t id = 0;
    size_t count = 0;
    assert_ok(km_done_check(done, &id, &count));
    assert_int_equal(id, 7);
    assert_int_equal(count, 2);
    assert_true(km_span_is(km_done_next(&done).response, "ok"));
    assert_int_equal(km_done_next(&done).code, KM_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_is_read_as_it_was_written),
        cmocka_unit_test(a_malformed_job_does_not_hide_the_next),
        cmocka_unit_test(done_is_read_as_it_was_written_also_by_protobuf_c),
        cmocka_unit_test(outcomes_come_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
