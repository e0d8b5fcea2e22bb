#include "common/net/nng/handshake_budget.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "tests/support/unit.h"

#define START_US (1000 * KM_US_PER_SECOND)
#define FLOOD_US (20 * KM_US_PER_SECOND)
#define STEP_US (2 * KM_US_PER_MS)

// The hosts take turns to ask for a step, as fast as one thread can run them. Gives the CPU time that they got.
static int64_t flood(km_handshake_budget *budget, int hosts, km_handshake_stage stage) {
    int64_t spent_us = 0;
    for (int64_t turn = 0; turn < FLOOD_US / STEP_US; turn++) {
        char host[32];
        snprintf(host, sizeof host, "host %d", (int)(turn % hosts));
        if (km_handshake_budget_allows(budget, km_span_of(host), stage, START_US + turn * STEP_US)) {
            km_handshake_budget_charge(budget, km_span_of(host), STEP_US, START_US + turn * STEP_US);
            spent_us += STEP_US;
        }
    }
    return spent_us;
}

TEST(any_number_of_hosts_get_a_quarter_of_the_time) {
    for (int hosts = 1; hosts <= 10000; hosts *= 10)
        assert_in_range(flood(&(km_handshake_budget){0}, hosts, KM_HANDSHAKE_ANSWERED), FLOOD_US / 4,
                        FLOOD_US / 4 + 260 * KM_US_PER_MS);
}

TEST(a_few_flooding_hosts_leave_room_for_another) {
    km_handshake_budget budget = {0};
    flood(&budget, 7, KM_HANDSHAKE_ANSWERED);
    assert_false(km_handshake_budget_allows(&budget, km_span_of("host 0"), KM_HANDSHAKE_NEW, START_US + FLOOD_US));
    assert_true(km_handshake_budget_allows(&budget, km_span_of("another"), KM_HANDSHAKE_NEW, START_US + FLOOD_US));
}

TEST(a_flood_of_first_steps_leaves_room_for_that_host_to_finish_one) {
    km_handshake_budget budget = {0};
    flood(&budget, 1, KM_HANDSHAKE_NEW);
    km_handshake_budget_charge(&budget, km_span_of("host 0"), 10 * STEP_US, START_US + FLOOD_US);
    assert_false(km_handshake_budget_allows(&budget, km_span_of("host 0"), KM_HANDSHAKE_NEW, START_US + FLOOD_US));
    assert_true(km_handshake_budget_allows(&budget, km_span_of("host 0"), KM_HANDSHAKE_ANSWERED, START_US + FLOOD_US));
}

// Its last steps are cheap, but they wait behind the costly ones of all the others in a crowd.
TEST(a_verified_peer_may_finish_although_others_have_used_up_the_time) {
    km_handshake_budget budget = {0};
    flood(&budget, 10000, KM_HANDSHAKE_ANSWERED);
    km_handshake_budget_charge(&budget, km_span_of("host 0"), 10 * STEP_US, START_US + FLOOD_US);
    assert_false(
        km_handshake_budget_allows(&budget, km_span_of("another"), KM_HANDSHAKE_ANSWERED, START_US + FLOOD_US));
    assert_true(km_handshake_budget_allows(&budget, km_span_of("host 0"), KM_HANDSHAKE_VERIFIED, START_US + FLOOD_US));
}

TEST(a_host_is_forgiven_within_seconds) {
    km_handshake_budget budget = {0};
    flood(&budget, 1, KM_HANDSHAKE_ANSWERED);
    int64_t later_us = START_US + FLOOD_US + 7 * KM_US_PER_SECOND;
    km_handshake_budget_charge(&budget, km_span_of("another"), 100 * KM_US_PER_MS, later_us);
    assert_true(km_handshake_budget_allows(&budget, km_span_of("host 0"), KM_HANDSHAKE_NEW, later_us));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_hosts_get_a_quarter_of_the_time),
        cmocka_unit_test(a_few_flooding_hosts_leave_room_for_another),
        cmocka_unit_test(a_flood_of_first_steps_leaves_room_for_that_host_to_finish_one),
        cmocka_unit_test(a_verified_peer_may_finish_although_others_have_used_up_the_time),
        cmocka_unit_test(a_host_is_forgiven_within_seconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
