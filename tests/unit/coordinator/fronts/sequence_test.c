// Sequences, on a fake pipeline whose calls the tests finish one by one.
#include "coordinator/fronts/sequence.h"

#include "common/system/process.h"
#include "tests/support/fake_submitter.h"
#include "tests/support/unit.h"

enum { MANY_ITEMS = FAKE_SUBMITTER_MAX_CALLS };

static struct observations {
    unsigned steps, failures;
    km_code outcome, failure;
    const void *response;
    atomic_size_t charged_bytes;
} seen;

static km_sequence_context context;
static km_sequence sequence;

static void finish_call(size_t index, km_code code, km_span response) {
    km_call *call = fake.submitted[index];
    km_status status = code == KM_OK ? KM_SUCCESS : km_fail(code, "call %zu failed", index);
    call->done(call, &status, response);
}

static KM_RESULT record_step(km_sequence *running, const km_status *outcome, const void *response) {
    (void)running;
    seen.steps++;
    seen.outcome = outcome->code;
    seen.response = response;
    return *outcome;
}

static void record_failure(km_sequence *running, const km_status *status) {
    (void)running;
    seen.failures++;
    seen.failure = status->code;
}

static int set_up(void **state) {
    (void)state;
    seen = (struct observations){0};
    fake = (struct fake_submitter){0};
    context = (km_sequence_context){.base = event_base_new(),
                                    .failed = record_failure,
                                    .charged_bytes = &seen.charged_bytes,
                                    .max_charged_bytes = KM_MIB(256)};
    sequence = (km_sequence){.context = &context};
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    km_sequence_end(&sequence);
    km_buffer_free(&context.scratch);
    event_base_free(context.base);
    return 0;
}

static void call_encrypt(void) {
    Pb__EncryptRequest request = PB__ENCRYPT_REQUEST__INIT;
    request.key = "orders";
    assert_ok(km_sequence_call(&sequence, KM_METHOD_ENCRYPT, &request, (km_span){0}, record_step));
}

static km_batch *new_batch(size_t count) {
    km_batch *batch = KM_ARENA_NEW(&sequence.arena, km_batch, 1);
    batch->items = KM_ARENA_NEW(&sequence.arena, km_batch_item, count);
    batch->count = count;
    for (size_t i = 0; i < count; i++)
        batch->items[i] = (km_batch_item){.method = &km_methods[KM_METHOD_ENCRYPT], .request = km_span_of("request")};
    return batch;
}

static bool is_invalid(const km_call *call, km_code code) {
    (void)call;
    return code == KM_INVALID;
}

TEST(the_next_step_gets_the_decoded_response_of_an_operation) {
    call_encrypt();
    assert_int_equal(seen.steps, 0);

    Pb__EncryptResponse sent = PB__ENCRYPT_RESPONSE__INIT;
    sent.key_version = 7;
    KM_AUTO(km_buffer) encoded = {0};
    km_pack(&sent, &encoded);
    finish_call(0, KM_OK, km_buffer_span(&encoded));
    assert_int_equal(seen.steps, 1);
    assert_int_equal(((const Pb__EncryptResponse *)seen.response)->key_version, 7);
    assert_int_equal(seen.failures, 0);
}

TEST(a_step_that_fails_reaches_the_hook) {
    call_encrypt();
    finish_call(0, KM_DENIED, (km_span){0});
    assert_null(seen.response);
    assert_int_equal(seen.failure, KM_DENIED);
}

TEST(cancelling_stops_an_operation_but_lets_a_change_finish) {
    const Pb__RotateKeyRequest rotate = PB__ROTATE_KEY_REQUEST__INIT;
    assert_ok(km_sequence_call(&sequence, KM_METHOD_ROTATE_KEY, &rotate, km_span_of("once"), record_step));
    assert_true(km_span_is(fake.submitted[0]->idempotency_id, "once"));
    km_sequence_cancel(&sequence);
    assert_int_equal(fake.cancelled_count, 0);
    assert_int_equal(seen.failures, 0);
    finish_call(0, KM_OK, (km_span){0});
    assert_int_equal(seen.steps, 0);
    assert_int_equal(seen.failure, KM_CANCELLED);
    km_sequence_end(&sequence);

    call_encrypt();
    km_sequence_cancel(&sequence);
    assert_int_equal(fake.cancelled_count, 1);
}

TEST(a_batch_runs_through_a_window_and_keeps_each_result) {
    km_batch *batch = new_batch(MANY_ITEMS);
    batch->fails_alone = is_invalid;
    assert_ok(km_sequence_call_batch(&sequence, batch, record_step));
    size_t window = fake.submitted_count;
    assert_in_range(window, 2, MANY_ITEMS - 1);

    finish_call(0, KM_INVALID, (km_span){0});
    assert_int_equal(fake.submitted_count, window + 1);
    for (size_t i = 1; i < MANY_ITEMS; i++)
        finish_call(i, KM_OK, km_span_of("response"));
    assert_int_equal(seen.steps, 1);
    assert_int_equal(seen.outcome, KM_OK);
    assert_string_equal(batch->items[0].message, "call 0 failed");
    assert_true(km_span_is(batch->items[MANY_ITEMS - 1].response, "response"));
}

TEST(a_batch_that_is_answered_at_once_skips_items_and_ends_once) {
    fake.answer_at_once = true;
    km_batch *batch = new_batch(MANY_ITEMS);
    batch->items[1] = (km_batch_item){.code = KM_INVALID};
    assert_ok(km_sequence_call_batch(&sequence, batch, record_step));
    assert_int_equal(fake.submitted_count, MANY_ITEMS - 1);
    assert_int_equal(batch->items[1].code, KM_INVALID);
    assert_int_equal(seen.steps, 1);
}

TEST(the_first_failure_stops_a_batch_once_its_calls_are_back) {
    assert_ok(km_sequence_call_batch(&sequence, new_batch(MANY_ITEMS), record_step));
    size_t window = fake.submitted_count;
    finish_call(0, KM_DENIED, (km_span){0});
    for (size_t i = 1; i < window; i++) {
        assert_int_equal(seen.steps, 0);
        finish_call(i, KM_BUSY, (km_span){0});
    }
    assert_int_equal(fake.submitted_count, window);
    assert_int_equal(seen.outcome, KM_DENIED);
}

TEST(cancelling_a_batch_cancels_only_what_is_in_flight) {
    assert_ok(km_sequence_call_batch(&sequence, new_batch(3), record_step));
    finish_call(1, KM_OK, (km_span){0});
    km_sequence_cancel(&sequence);
    assert_int_equal(fake.cancelled_count, 2);

    finish_call(0, KM_CANCELLED, (km_span){0});
    assert_int_equal(seen.failures, 0);
    finish_call(2, KM_OK, (km_span){0});
    assert_int_equal(seen.failures, 1);
    assert_int_equal(seen.steps, 0);
}

TEST(a_yielded_step_runs_from_the_loop) {
    assert_ok(km_sequence_yield(&sequence, record_step));
    assert_int_equal(seen.steps, 0);
    event_base_dispatch(context.base);
    assert_int_equal(seen.steps, 1);
}

TEST(a_sequence_that_is_cancelled_during_a_query_ends_when_the_answer_comes) {
    assert_ok(km_sequence_query_state(&sequence, record_step));
    km_sequence_cancel(&sequence);
    assert_int_equal(seen.failures, 0);
    fake.query->answered(fake.query);
    assert_int_equal(seen.steps, 0);
    assert_int_equal(seen.failure, KM_CANCELLED);
}

TEST(over_the_memory_limit_only_small_requests_go_on) {
    const size_t held_by_others = KM_MIB(257);
    seen.charged_bytes = held_by_others;
    km_arena_alloc(&sequence.arena, 100, 1);
    assert_ok(km_sequence_charge_arena(&sequence));
    km_arena_alloc(&sequence.arena, KM_KIB(64), 1);
    assert_int_equal(km_sequence_charge_arena(&sequence).code, KM_BUSY);
    km_sequence_end(&sequence);
    assert_int_equal(seen.charged_bytes, held_by_others);
}

TEST(near_the_limit_of_the_process_a_huge_request_is_refused_even_alone) {
    context.memory_limit_bytes = km_process_resident_bytes() + KM_MIB(32);
    assert_ok(km_sequence_charge_ahead(&sequence, KM_KIB(64)));
    assert_int_equal(km_sequence_charge_ahead(&sequence, KM_MIB(32)).code, KM_BUSY);
    km_sequence_end(&sequence);
    context.memory_limit_bytes = 2 * (km_process_resident_bytes() + KM_MIB(64));
    assert_ok(km_sequence_charge_ahead(&sequence, KM_MIB(32)));
}

TEST(the_text_that_a_parser_has_copied_is_not_counted_again_with_the_fields_to_come) {
    km_arena_alloc(&sequence.arena, KM_MIB(32), 1);
    context.memory_limit_bytes = (km_process_resident_bytes() + KM_MIB(96)) / 3 * 4;
    assert_ok(km_sequence_charge_ahead(&sequence, KM_MIB(32)));
}

TEST(large_items_go_a_few_at_a_time) {
    km_batch *batch = new_batch(3);
    for (size_t i = 0; i < batch->count; i++)
        batch->items[i].request = (km_span){km_arena_alloc(&sequence.arena, KM_MIB(4), 1), KM_MIB(4)};
    assert_ok(km_sequence_call_batch(&sequence, batch, record_step));
    assert_int_equal(fake.submitted_count, 2);
    finish_call(0, KM_OK, (km_span){0});
    assert_int_equal(fake.submitted_count, 3);
}

TEST(results_that_outgrow_their_batch_stop_it_when_memory_is_used_up) {
    static const uint8_t signature[4096];
    km_batch *batch = new_batch(MANY_ITEMS);
    assert_ok(km_sequence_charge_arena(&sequence));
    seen.charged_bytes += KM_MIB(257);
    assert_ok(km_sequence_call_batch(&sequence, batch, record_step));
    for (size_t i = 0; i < fake.submitted_count; i++)
        finish_call(i, KM_OK, KM_SPAN(signature));
    assert_true(fake.submitted_count < MANY_ITEMS);
    assert_int_equal(seen.outcome, KM_BUSY);
}

#define WITH_SEQUENCE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_SEQUENCE(the_next_step_gets_the_decoded_response_of_an_operation),
        WITH_SEQUENCE(near_the_limit_of_the_process_a_huge_request_is_refused_even_alone),
        WITH_SEQUENCE(the_text_that_a_parser_has_copied_is_not_counted_again_with_the_fields_to_come),
        WITH_SEQUENCE(large_items_go_a_few_at_a_time),
        WITH_SEQUENCE(results_that_outgrow_their_batch_stop_it_when_memory_is_used_up),
        WITH_SEQUENCE(a_step_that_fails_reaches_the_hook),
        WITH_SEQUENCE(cancelling_stops_an_operation_but_lets_a_change_finish),
        WITH_SEQUENCE(a_batch_runs_through_a_window_and_keeps_each_result),
        WITH_SEQUENCE(a_batch_that_is_answered_at_once_skips_items_and_ends_once),
        WITH_SEQUENCE(the_first_failure_stops_a_batch_once_its_calls_are_back),
        WITH_SEQUENCE(cancelling_a_batch_cancels_only_what_is_in_flight),
        WITH_SEQUENCE(a_yielded_step_runs_from_the_loop),
        WITH_SEQUENCE(a_sequence_that_is_cancelled_during_a_query_ends_when_the_answer_comes),
        WITH_SEQUENCE(over_the_memory_limit_only_small_requests_go_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
