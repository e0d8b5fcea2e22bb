#include "common/system/usable_cpus.h"

#include <sched.h>

#include "common/system/cgroup.h"

unsigned km_usable_cpus(void) {
    cpu_set_t allowed;
    // The call fails only on a machine with more CPUs than the set can hold.
    unsigned count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : CPU_SETSIZE;
    return KM_MIN(count, km_cgroup_cpu_quota(KM_OWN_CGROUPS));
}
