// Trials that involve the bare OpenSSL loop.
#pragma once

#include "bench/load/bare.h"
#include "bench/trials/trial.h"

// The loop alone, in as many copies as the point's x. The point also gets km_metric_bare_per_cpu_second.
km_trial km_bare_trial(km_point *point, km_bare *bare, size_t payload_bytes);
// Changes a trial of a testbed with one worker so that the loop runs on the worker's core at the same time, which
// cancels any change in the machine's speed. The point also gets km_metric_efficiency.
KM_RESULT km_trial_share_core(km_trial *trial, km_bare *bare);
