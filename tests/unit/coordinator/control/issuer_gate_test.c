#include "coordinator/control/issuer_gate.h"

#include "common/base/clock.h"
#include "tests/support/unit.h"

// Enters until the gate refuses, and gives the number of places that were taken.
static int fill(km_issuer_gate *gate, const char *issuer, uintptr_t host) {
    km_issuer_place *place = NULL;
    int count = 0;
    while (km_issuer_gate_enter(gate, issuer, host, 0, &place).code == KM_OK)
        count++;
    return count;
}

// The same, but each leaves at once.
static int pass(km_issuer_gate *gate, uintptr_t host, int64_t now_us) {
    km_issuer_place *place = NULL;
    int count = 0;
    for (; km_issuer_gate_enter(gate, "sso", host, now_us, &place).code == KM_OK; count++)
        km_issuer_gate_leave(&place);
    return count;
}

TEST(a_host_leaves_room_for_other_hosts_and_an_issuer_for_other_issuers) {
    km_issuer_gate gate = {.place_count = KM_MAX_ISSUER_TASKS};
    assert_int_equal(fill(&gate, "first", 1), 8);
    assert_int_equal(fill(&gate, "first", 2), 8);
    assert_int_equal(fill(&gate, "first", 3), 0);
    assert_int_equal(fill(&gate, "second", 1), 8);
    assert_int_equal(fill(&gate, "third", 1), 8);
    assert_int_equal(fill(&gate, "fourth", 4), 0);
}

TEST(a_gate_with_one_place_lets_one_in) {
    km_issuer_gate gate = {.place_count = 1};
    assert_int_equal(fill(&gate, "first", 1), 1);
    assert_int_equal(fill(&gate, "second", 2), 0);
}

TEST(each_host_has_a_burst_and_then_a_rate) {
    km_issuer_gate gate = {.place_count = KM_MAX_ISSUER_TASKS};
    assert_int_equal(pass(&gate, 1, 0), 50);
    assert_int_equal(pass(&gate, 2, 0), 50);
    assert_int_equal(pass(&gate, 1, KM_US_PER_SECOND), 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_leaves_room_for_other_hosts_and_an_issuer_for_other_issuers),
        cmocka_unit_test(a_gate_with_one_place_lets_one_in),
        cmocka_unit_test(each_host_has_a_burst_and_then_a_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
