// The limits that control groups put on a process. Each is the lowest of its groups and of their parents, in either
// version of cgroups.
#pragma once

#include "common/base/span.h"

typedef struct {
    const char *membership_file; // It lists the process's groups.
    const char *mount;
} km_cgroups;

#define KM_OWN_CGROUPS ((km_cgroups){.membership_file = "/proc/self/cgroup", .mount = "/sys/fs/cgroup"})

// In CPUs, rounded up. UINT_MAX if there is none.
unsigned km_cgroup_cpu_quota(km_cgroups groups);
// In bytes. 0 if there is none.
uint64_t km_cgroup_memory_limit(km_cgroups groups);
// Whether none of the process's memory may go to swap.
bool km_cgroup_forbids_swap(km_cgroups groups);
