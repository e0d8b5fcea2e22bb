#include "coordinator/control/login/state.h"

#include <stdio.h>
#include <uthash.h>

#include "tests/support/unit.h"

#define PRINCIPAL "approle:backup"

enum { BUCKETS = 1024, STATES = 4 };

// Any two names share a bucket by chance in one state of 1,024, so a few states are tried.
static bool flood_spares_quiet(const char *noisy) {
    // A state lasts as long as its process.
    static km_login_state *volatile kept[2 * STATES];
    static size_t kept_count;
    for (int i = 0; i < STATES; i++) {
        km_login_state *logins = kept[kept_count++] = km_login_state_new();
        while (km_login_state_limit_rate(logins, noisy, PRINCIPAL).code == KM_OK) {
        }
        int allowed = 0;
        while (allowed < 50 && km_login_state_limit_rate(logins, "quiet", PRINCIPAL).code == KM_OK)
            allowed++;
        if (allowed == 50)
            return true;
    }
    return false;
}

static unsigned unkeyed_bucket(const char *namespace) {
    char name[64];
    unsigned len = (unsigned)snprintf(name, sizeof name, "%s/" PRINCIPAL, namespace), hash = 0;
    HASH_VALUE(name, len, hash);
    return hash % BUCKETS;
}

TEST(a_flood_of_logins_spares_the_same_name_in_another_namespace) {
    assert_true(flood_spares_quiet("noisy"));
}

TEST(a_name_that_was_picked_for_its_hash_does_not_share_a_limit) {
    char picked[32] = "noisy";
    for (unsigned i = 0; unkeyed_bucket(picked) != unkeyed_bucket("quiet"); i++)
        snprintf(picked, sizeof picked, "noisy-%u", i);
    assert_true(flood_spares_quiet(picked));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_logins_spares_the_same_name_in_another_namespace),
        cmocka_unit_test(a_name_that_was_picked_for_its_hash_does_not_share_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
