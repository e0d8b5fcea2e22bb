// Folding perf's output, and sorting samples into areas.
#include "tests/support/unit.h"

#include "bench/profile/fold.h"
#include "bench/results/profile.h"

TEST(samples_fold_by_stack_and_only_for_the_wanted_processes) {
    static const char sample[] = "\t  1f00 [unknown] (/usr/lib/libcrypto.so.3)\n"
                                 "\t  1e00 [unknown] (/usr/lib/libcrypto.so.3)\n"
                                 "\t  1d00 EVP_PKEY_sign (/usr/lib/libcrypto.so.3)\n"
                                 "\t  4000 a;b (/home/my (old) build/keymill-worker)\n\n";
    KM_AUTO(km_buffer) script = {0};
    KM_AUTO(km_buffer) stacks = {0};
    km_buffer_printf(&script, "   7 \n%s   8 \n%s   7 \n\tffff81 schedule ([kernel.kallsyms])\n\n   7 \n%s", sample,
                     sample, sample);
    km_profile_fold(km_buffer_span(&script), &(pid_t){7}, 1, &stacks);
    assert_string_equal(km_buffer_text(&stacks),
                        "kernel`schedule 1\nkeymill-worker`a_b;libcrypto.so.3`EVP_PKEY_sign;libcrypto.so.3` 2\n");
}

TEST(a_sample_counts_for_the_area_that_its_leaf_works_for) {
    static const struct {
        const char *stack;
        km_area area;
    } cases[] = {
        {"keymill-worker`km_run;libcrypto.so.3`EVP_Digest;libc.so.6`memcpy 1", KM_AREA_CRYPTO},
        {"keymill-worker`km_data_request_decode;keymill-worker`read_field 1", KM_AREA_SERIALISATION},
        {"libnng.so.1`;libc.so.6`malloc 1", KM_AREA_TRANSPORT},
        {"libnng.so.1`;keymill-worker`on_received 1", KM_AREA_OTHER},
        {"libnng.so.1`;libc.so.6`___pthread_mutex_lock 1", KM_AREA_LOCKS},
        {"libc.so.6`syscall;kernel`do_futex;kernel`schedule 1", KM_AREA_LOCKS},
        {"libnng.so.1`;libc.so.6`sendmsg;kernel`tcp_sendmsg 1", KM_AREA_KERNEL},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        double shares[KM_AREA_COUNT];
        assert_int_equal(km_profile_shares(&(km_profile){.stacks = cases[i].stack}, shares), 1);
        if (shares[cases[i].area] != 1)
            FAIL("%s is not %s", cases[i].stack, km_area_names[cases[i].area]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_fold_by_stack_and_only_for_the_wanted_processes),
        cmocka_unit_test(a_sample_counts_for_the_area_that_its_leaf_works_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
