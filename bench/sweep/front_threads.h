// The part of an operation's sweep that varies the number of front threads, with a curve for each front.
#pragma once

#include "bench/sweep/sweep.h"

// `testbeds` has a cluster for each of the sweep's numbers of front threads, all with the same number of workers.
KM_RESULT km_sweep_front_threads(const km_sweep *sweep, const km_bench_op *op, km_testbed *const *testbeds,
                                 km_study *study);
