// Profiling a testbed's processes with perf, in a run of its own so that no timed round pays for it.
#pragma once

#include "bench/results/profile.h"
#include "bench/trials/trial.h"

// Drives the trial's load meanwhile, and adds a profile for each role to its point. KM_UNSUPPORTED says how to get
// perf or its permission.
KM_RESULT km_perf_profile(const km_trial *trial, int64_t duration_us);
