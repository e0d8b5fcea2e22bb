#include "coordinator/audit/refusals.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "tests/support/unit.h"

#define PERIOD_US (KM_REFUSAL_PERIOD_MS * KM_US_PER_MS)

static Pb__AuditRecord *records[KM_MAX_REFUSAL_RECORDS];

static void refuse(km_refusals *refusals, int token_number, const char *key) {
    char accessor[16];
    snprintf(accessor, sizeof accessor, "%d", token_number);
    Pb__Token token = PB__TOKEN__INIT;
    token.accessor = accessor;
    km_audit_event event = {.token = &token,
                            .address = "here",
                            .method = &km_methods[KM_METHOD_ENCRYPT],
                            .key = km_span_of(key),
                            .code = KM_BUSY};
    km_refusals_count(refusals, &event, "too fast");
}

TEST(the_first_record_is_due_at_once_and_the_next_after_a_period) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_refusals) refusals = {0};
    refuse(&refusals, 1, "orders");
    assert_int_equal(km_refusals_collect(&refusals, 1, false, &arena, records), 1);
    assert_string_equal(records[0]->detail, "1 refused: RESOURCE_EXHAUSTED: too fast");
    assert_string_equal(records[0]->subject, "orders");

    refuse(&refusals, 1, "orders");
    refuse(&refusals, 1, "invoices");
    assert_int_equal(km_refusals_collect(&refusals, PERIOD_US, false, &arena, records), 0);
    assert_int_equal(refusals.uncollected, 2);
    assert_int_equal(km_refusals_collect(&refusals, PERIOD_US + 1, false, &arena, records), 1);
    assert_string_equal(records[0]->detail, "2 refused: RESOURCE_EXHAUSTED: too fast");
    assert_string_equal(records[0]->subject, "");
    assert_int_equal(refusals.uncollected, 0);
}

TEST(calls_beyond_the_last_group_are_counted_together_until_groups_fall_idle) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_refusals) refusals = {0};
    for (int token = 0; token < KM_MAX_REFUSAL_GROUPS + 40; token++)
        refuse(&refusals, token, "orders");
    assert_int_equal(km_refusals_collect(&refusals, 1, false, &arena, records), KM_MAX_REFUSAL_RECORDS);
    assert_string_equal(records[KM_MAX_REFUSAL_GROUPS]->operation, "audit.overflow");
    assert_true(km_span_starts_with(km_span_of(records[KM_MAX_REFUSAL_GROUPS]->detail), "40 refused"));

    assert_int_equal(km_refusals_collect(&refusals, 2 * PERIOD_US, false, &arena, records), 0);
    refuse(&refusals, 999, "orders");
    assert_int_equal(km_refusals_collect(&refusals, 2 * PERIOD_US, false, &arena, records), 1);
    assert_string_equal(records[0]->accessor, "999");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_record_is_due_at_once_and_the_next_after_a_period),
        cmocka_unit_test(calls_beyond_the_last_group_are_counted_together_until_groups_fall_idle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
