// Limits, read from folders that imitate the kernel's.
#include "common/system/cgroup.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/arena.h"
#include "common/system/file.h"
#include "tests/support/unit.h"

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

typedef struct {
    unsigned cpus;
    uint64_t memory;
    bool forbids_swap;
} limits;

// `files` has pairs of a path under the mount and its text, and ends with NULL.
static limits limits_with(const char *membership, const char *const *files) {
    KM_AUTO(km_arena) arena = {0};
    char mount[] = "/tmp/keymill-cgroup-XXXXXX";
    assert_non_null(mkdtemp(mount));
    for (; *files; files += 2) {
        char *path = km_arena_printf(&arena, "%s/%s", mount, files[0]);
        for (char *slash = strchr(path + strlen(mount) + 1, '/'); slash; slash = strchr(slash + 1, '/'))
            mkdir(km_arena_printf(&arena, "%.*s", (int)(slash - path), path), S_IRWXU);
        assert_ok(km_file_write(path, km_span_of(files[1]), S_IRUSR, false));
    }
    const char *membership_file = km_arena_printf(&arena, "%s/membership", mount);
    assert_ok(km_file_write(membership_file, km_span_of(membership), S_IRUSR, false));

    km_cgroups groups = {.membership_file = membership_file, .mount = mount};
    limits found = {km_cgroup_cpu_quota(groups), km_cgroup_memory_limit(groups), km_cgroup_forbids_swap(groups)};
    assert_int_equal(nftw(mount, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return found;
}

#define LIMITS(membership, ...) limits_with(membership, (const char *const[]){__VA_ARGS__, NULL})
#define QUOTA(...) LIMITS(__VA_ARGS__).cpus

TEST(a_quota_is_rounded_up_to_whole_cpus) {
    assert_int_equal(QUOTA("0::/\n", "cpu.max", "400000 100000\n"), 4);
    assert_int_equal(QUOTA("0::/\n", "cpu.max", "250000 100000\n"), 3);
    assert_int_equal(QUOTA("0::/\n", "cpu.max", "1000 100000\n"), 1);
}

TEST(the_lowest_quota_on_the_way_to_the_root_counts) {
    assert_int_equal(QUOTA("0::/pods/pod/app\n", "pods/cpu.max", "800000 100000\n", "pods/pod/cpu.max",
                           "200000 100000\n", "pods/pod/app/cpu.max", "max 100000\n", "pods/other/cpu.max",
                           "100000 100000\n"),
                     2);
}

TEST(version_1_is_read_even_where_only_the_containers_own_group_is_mounted) {
    const char *membership = "5:cpuset:/docker/a:b\n4:cpu,cpuacct:/docker/a:b\n0::/docker/a:b\n";
    assert_int_equal(QUOTA(membership, "cpu/cpu.cfs_quota_us", "300000\n", "cpu/cpu.cfs_period_us", "100000\n"), 3);
    assert_int_equal(QUOTA(membership, "cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us", "100000\n"), UINT_MAX);
}

TEST(what_cannot_be_read_sets_no_limit) {
    assert_int_equal(QUOTA("0::/\n", "cpu.max", "100000 0\n"), UINT_MAX);
    assert_int_equal(QUOTA("nonsense\n\n:\n", "cpu.max", "100000 100000\n"), UINT_MAX);
    assert_int_equal(km_cgroup_cpu_quota((km_cgroups){"/nonexistent", "/nonexistent"}), UINT_MAX);
}

TEST(the_lowest_memory_limit_counts_in_either_version) {
    assert_int_equal(LIMITS("0::/pod/app\n", "pod/memory.max", "1073741824\n", "pod/app/memory.max", "max\n").memory,
                     1 << 30);
    assert_int_equal(LIMITS("4:memory:/docker/a\n", "memory/memory.limit_in_bytes", "268435456\n").memory, 256 << 20);
    assert_int_equal(LIMITS("0::/\n", "memory.max", "max\n").memory, 0);
    assert_int_equal(LIMITS("4:memory:/\n", "memory/memory.limit_in_bytes", "9223372036854771712\n").memory, 0);
}

TEST(only_a_swap_limit_of_zero_forbids_swap) {
    assert_true(LIMITS("0::/pod/app\n", "pod/memory.swap.max", "0\n", "pod/app/memory.swap.max", "max\n").forbids_swap);
    assert_false(LIMITS("0::/\n", "memory.swap.max", "4096\n").forbids_swap);
    assert_false(LIMITS("0::/\n", "memory.max", "4096\n").forbids_swap);
    assert_false(
        LIMITS("4:memory:/\n", "memory/memory.limit_in_bytes", "4096\n", "memory/memory.memsw.limit_in_bytes", "4096\n")
            .forbids_swap);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quota_is_rounded_up_to_whole_cpus),
        cmocka_unit_test(the_lowest_quota_on_the_way_to_the_root_counts),
        cmocka_unit_test(version_1_is_read_even_where_only_the_containers_own_group_is_mounted),
        cmocka_unit_test(what_cannot_be_read_sets_no_limit),
        cmocka_unit_test(the_lowest_memory_limit_counts_in_either_version),
        cmocka_unit_test(only_a_swap_limit_of_zero_forbids_swap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
