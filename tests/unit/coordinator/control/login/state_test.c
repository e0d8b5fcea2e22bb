#include "coordinator/control/login/state.h"

#include "tests/support/unit.h"

TEST(a_flood_of_logins_spares_the_same_name_in_another_namespace) {
    // A state lasts as long as its process.
    static km_login_state *volatile logins;
    logins = km_login_state_new();
    while (km_login_state_limit_rate(logins, "noisy", "approle:backup").code == KM_OK) {
    }
    for (int i = 0; i < 50; i++)
        assert_int_equal(km_login_state_limit_rate(logins, "quiet", "approle:backup").code, KM_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_logins_spares_the_same_name_in_another_namespace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
