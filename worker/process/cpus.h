// The cores that a worker may use.
#pragma once

#include <sched.h>

#include "common/base/status.h"

// Reads "all", or a list such as "0,2-5". Every core named must be in `allowed`, the cpuset that the process inherited.
KM_RESULT km_cpus_parse(const char *text, const cpu_set_t *allowed, cpu_set_t *out);
// The lowest core after `after`, or -1. Start with -1.
int km_cpus_next(const cpu_set_t *cpus, int after);
