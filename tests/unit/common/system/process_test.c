#include "common/system/process.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/base/memory.h"
#include "tests/support/unit.h"

TEST(resident_bytes_follow_memory_that_is_touched) {
    uint64_t before = km_process_resident_bytes();
    KM_AUTO(km_secret) block = km_secret_new(KM_MIB(16));
    km_random(block.data, block.len);
    assert_true(before > 0 && km_process_resident_bytes() > before + KM_MIB(8));
    assert_memory_not_equal(block.data, block.data + block.len - 32, 32);
}

TEST(a_protected_process_leaves_no_core) {
    km_process_protect();
    struct rlimit core;
    assert_int_equal(getrlimit(RLIMIT_CORE, &core), 0);
    assert_int_equal(core.rlim_max, 0);
    assert_int_equal(prctl(PR_GET_DUMPABLE), 0);
    assert_int_equal(raise(SIGPIPE), 0);
    prctl(PR_SET_DUMPABLE, 1); // LeakSanitizer attaches at exit.
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(resident_bytes_follow_memory_that_is_touched),
                                       cmocka_unit_test(a_protected_process_leaves_no_core)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
