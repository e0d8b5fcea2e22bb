// Runs several worker processes, and starts again any that crashes. It holds no key itself.
//
// Each worker is this program again, with the same arguments and its core in KM_SUPERVISED_VARIABLE. It writes a byte
// to KM_SUPERVISOR_FD once its keys are open, and again whenever its readiness changes: 1 for ready, 0 for not.
#pragma once

#include "common/options/options.h"
#include "worker/process/cpus.h"

#define KM_SUPERVISED_VARIABLE "_KEYMILL_SUPERVISED_CPU"
#define KM_SUPERVISED_UNPINNED "-1"
enum { KM_SUPERVISOR_FD = 3 };

// Runs `count` workers, each pinned to one of `cpus`, which has that many. If it is NULL, they share the supervisor's.
// Returns when every worker has ended: after SIGTERM or SIGINT, or with a failure if one gave up before any served.
KM_RESULT km_supervise(const km_options *options, size_t count, const cpu_set_t *cpus, char **argv);
