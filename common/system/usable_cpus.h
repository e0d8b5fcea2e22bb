// How many CPUs a process can really keep busy.
#pragma once

// The fewer of those in its affinity and those that its control groups' quotas pay for. At least 1.
unsigned km_usable_cpus(void);
// The lowest quota of the control groups that this file lists and of their parents, in CPUs, rounded up. UINT_MAX if
// there is none. It reads both versions of cgroups, under the folder where they are mounted.
unsigned km_cgroup_cpu_quota(const char *membership_file, const char *mount);
