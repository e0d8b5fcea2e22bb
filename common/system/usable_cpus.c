#include "common/system/usable_cpus.h"

#include <limits.h>
#include <sched.h>

#include "common/base/arena.h"
#include "common/system/file.h"

#define MAX_FILE_BYTES KM_KIB(64)

// Empty if there is no such file, as in a group that has no controller for CPUs.
static km_span read_setting(km_span folder, const char *name, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    const char *path = km_arena_printf(arena, "%.*s/%s", (int)folder.len, (const char *)folder.data, name);
    if (km_file_read(path, MAX_FILE_BYTES, &text).code != KM_OK)
        return (km_span){0};
    return km_arena_copy(arena, km_span_trim(km_buffer_span(&text)));
}

// Version 2 writes "QUOTA PERIOD" in one file, and "max" for no quota. Version 1 has a file for each, and writes -1.
static unsigned quota_of_group(km_span folder, bool is_version_2, km_arena *arena) {
    km_span period = read_setting(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", arena);
    km_span quota = is_version_2 ? km_span_split(&period, ' ') : read_setting(folder, "cpu.cfs_quota_us", arena);
    uint64_t quota_us = 0, period_us = 0;
    if (!km_span_to_u64(quota, &quota_us) || !km_span_to_u64(period, &period_us) || quota_us == 0 || period_us == 0)
        return UINT_MAX;
    return (unsigned)KM_MIN((quota_us - 1) / period_us + 1, UINT_MAX);
}

// A container often has only its own group mounted, under a path that names the host's. The walk up finds that too.
static unsigned lowest_quota_above(const char *mount, km_span group, bool is_version_2, km_arena *arena) {
    km_span folder = km_span_of(km_arena_printf(arena, "%s%.*s", mount, (int)group.len, (const char *)group.data));
    unsigned lowest = quota_of_group(folder, is_version_2, arena);
    while (folder.len > strlen(mount)) {
        folder.len--;
        if (folder.data[folder.len] == '/')
            lowest = KM_MIN(lowest, quota_of_group(folder, is_version_2, arena));
    }
    return lowest;
}

static bool lists_cpu(km_span controllers) {
    while (controllers.len > 0)
        if (km_span_is(km_span_split(&controllers, ','), "cpu"))
            return true;
    return false;
}

unsigned km_cgroup_cpu_quota(const char *membership_file, const char *mount) {
    KM_AUTO(km_buffer) membership = {0};
    KM_AUTO(km_arena) arena = {0};
    unsigned lowest = UINT_MAX;
    if (km_file_read(membership_file, MAX_FILE_BYTES, &membership).code != KM_OK)
        return lowest;

    // Each line is "NUMBER:CONTROLLERS:PATH". That of version 2 names no controller.
    for (km_span lines = km_buffer_span(&membership); lines.len > 0;) {
        km_span group = km_span_split(&lines, '\n');
        km_span_split(&group, ':');
        km_span controllers = km_span_split(&group, ':');
        bool is_version_2 = controllers.len == 0;
        if (group.len == 0 || !(is_version_2 || lists_cpu(controllers)))
            continue;
        const char *top = is_version_2 ? mount : km_arena_printf(&arena, "%s/cpu", mount);
        lowest = KM_MIN(lowest, lowest_quota_above(top, group, is_version_2, &arena));
    }
    return lowest;
}

unsigned km_usable_cpus(void) {
    cpu_set_t allowed;
    // The call fails only on a machine with more CPUs than the set can hold.
    unsigned count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : CPU_SETSIZE;
    return KM_MIN(count, km_cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
