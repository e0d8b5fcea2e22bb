#include "common/system/cgroup.h"

#include <limits.h>

#include "common/base/arena.h"
#include "common/system/file.h"

#define MAX_FILE_BYTES KM_KIB(64)
#define NO_LIMIT UINT64_MAX
// Version 1 has no word for a group without a limit on memory. It writes a number just below 2^63.
#define LARGEST_MEMORY_LIMIT (UINT64_C(1) << 62)

// Reads one group's limit from its folder, or gives NO_LIMIT.
typedef uint64_t limit_reader(km_span folder, bool is_version_2, km_arena *arena);

// Empty if there is no such file, as in a group that lacks the controller.
static km_span read_setting(km_span folder, const char *name, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    const char *path = km_arena_printf(arena, "%.*s/%s", (int)folder.len, (const char *)folder.data, name);
    if (km_file_read(path, MAX_FILE_BYTES, &text).code != KM_OK)
        return (km_span){0};
    return km_arena_copy(arena, km_span_trim(km_buffer_span(&text)));
}

// A container often has only its own group mounted, under a path that names the host's. The walk up finds that too.
static uint64_t lowest_above(const char *mount, km_span group, bool is_version_2, limit_reader *read, km_arena *arena) {
    km_span folder = km_span_of(km_arena_printf(arena, "%s%.*s", mount, (int)group.len, (const char *)group.data));
    uint64_t lowest = read(folder, is_version_2, arena);
    while (folder.len > strlen(mount)) {
        folder.len--;
        if (folder.data[folder.len] == '/')
            lowest = KM_MIN(lowest, read(folder, is_version_2, arena));
    }
    return lowest;
}

static bool lists(km_span controllers, const char *wanted) {
    while (controllers.len > 0)
        if (km_span_is(km_span_split(&controllers, ','), wanted))
            return true;
    return false;
}

static uint64_t lowest_limit(km_cgroups groups, const char *controller, limit_reader *read) {
    KM_AUTO(km_buffer) membership = {0};
    KM_AUTO(km_arena) arena = {0};
    uint64_t lowest = NO_LIMIT;
    if (km_file_read(groups.membership_file, MAX_FILE_BYTES, &membership).code != KM_OK)
        return lowest;

    // Each line is "NUMBER:CONTROLLERS:PATH". That of version 2 names no controller.
    for (km_span lines = km_buffer_span(&membership); lines.len > 0;) {
        km_span group = km_span_split(&lines, '\n');
        km_span_split(&group, ':');
        km_span controllers = km_span_split(&group, ':');
        bool is_version_2 = controllers.len == 0;
        if (group.len == 0 || !(is_version_2 || lists(controllers, controller)))
            continue;
        const char *top = is_version_2 ? groups.mount : km_arena_printf(&arena, "%s/%s", groups.mount, controller);
        lowest = KM_MIN(lowest, lowest_above(top, group, is_version_2, read, &arena));
    }
    return lowest;
}

// Version 2 writes "QUOTA PERIOD" in one file, and "max" for no quota. Version 1 has a file for each, and writes -1.
static uint64_t read_cpu_quota(km_span folder, bool is_version_2, km_arena *arena) {
    km_span period = read_setting(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", arena);
    km_span quota = is_version_2 ? km_span_split(&period, ' ') : read_setting(folder, "cpu.cfs_quota_us", arena);
    uint64_t quota_us = 0, period_us = 0;
    if (!km_span_to_u64(quota, &quota_us) || !km_span_to_u64(period, &period_us) || quota_us == 0 || period_us == 0)
        return NO_LIMIT;
    return (quota_us - 1) / period_us + 1;
}

unsigned km_cgroup_cpu_quota(km_cgroups groups) {
    return (unsigned)KM_MIN(lowest_limit(groups, "cpu", read_cpu_quota), UINT_MAX);
}

static uint64_t read_bytes(km_span folder, const char *name, km_arena *arena) {
    uint64_t bytes = 0;
    return km_span_to_u64(read_setting(folder, name, arena), &bytes) ? bytes : NO_LIMIT;
}

static uint64_t read_memory_limit(km_span folder, bool is_version_2, km_arena *arena) {
    return read_bytes(folder, is_version_2 ? "memory.max" : "memory.limit_in_bytes", arena);
}

uint64_t km_cgroup_memory_limit(km_cgroups groups) {
    uint64_t limit = lowest_limit(groups, "memory", read_memory_limit);
    return limit > LARGEST_MEMORY_LIMIT ? 0 : limit;
}

// Version 1 limits only memory and swap together. When the whole machine is short, it swaps such a group out anyway.
static uint64_t read_swap_limit(km_span folder, bool is_version_2, km_arena *arena) {
    return is_version_2 ? read_bytes(folder, "memory.swap.max", arena) : NO_LIMIT;
}

bool km_cgroup_forbids_swap(km_cgroups groups) {
    return lowest_limit(groups, "memory", read_swap_limit) == 0;
}
