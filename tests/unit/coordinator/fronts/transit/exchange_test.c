// Exchanges on a fake submitter, so a call stays in flight until the test ends.
#include "coordinator/fronts/transit/exchange.h"

#include "tests/support/fake_submitter.h"
#include "tests/support/unit.h"

enum { FIELD_BYTES = 100000 };

// Reads a long field and makes a small call. `charged` is what counts against the limit while the call is in flight.
static KM_RESULT call_after_long_field(size_t held_by_others, size_t *charged) {
    KM_AUTO(km_buffer) body = {0};
    km_buffer_printf(&body, "{\"name\":\"%*s\"}", FIELD_BYTES, "");
    atomic_size_t sum = held_by_others;
    km_transit transit = {.sequences.charged_bytes = &sum};
    km_exchange exchange = {.transit = &transit, .sequence.context = &transit.sequences};

    const km_json *tree = NULL;
    assert_ok(km_fields_parse(km_buffer_span(&body), false, &exchange.sequence.arena, &tree));
    km_fields_start(&exchange.fields, tree, &exchange.sequence.arena, &transit.sequences.scratch);
    assert_int_equal(strlen(km_fields_string(&exchange.fields, "name")), FIELD_BYTES);
    fake.submitted_count = 0;
    km_status status = km_exchange_authenticate(&exchange, km_exchange_reply_no_content);
    *charged = sum - held_by_others;

    km_sequence_end(&exchange.sequence);
    km_buffer_free(&transit.sequences.scratch);
    assert_int_equal(sum, held_by_others);
    return status;
}

TEST(copies_of_fields_count_while_a_call_is_in_flight) {
    size_t charged = 0;
    assert_ok(call_after_long_field(0, &charged));
    assert_int_equal(fake.submitted_count, 1);
    assert_true(charged >= FIELD_BYTES);
}

TEST(over_the_memory_limit_a_request_with_large_copies_makes_no_call) {
    size_t charged = 0;
    assert_fails(call_after_long_field(KM_MIB(257), &charged), KM_BUSY, "too many large requests");
    assert_int_equal(fake.submitted_count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_of_fields_count_while_a_call_is_in_flight),
        cmocka_unit_test(over_the_memory_limit_a_request_with_large_copies_makes_no_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
