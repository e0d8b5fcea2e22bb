// The sweep: operation x workers x requests in flight x payload size x front threads.
#pragma once

#include "bench/trials/trial.h"

enum { KM_MAX_SWEEP_VALUES = 16 };

// In rising order, without repeats.
typedef struct {
    size_t values[KM_MAX_SWEEP_VALUES];
    size_t count;
} km_sizes;

typedef struct {
    km_plan plan;
    const km_bench_op *ops[KM_MAX_SWEEP_VALUES];
    size_t op_count;
    km_sizes workers, in_flight, payload_bytes;
    km_sizes front_threads; // May be empty, for the coordinator's default.
    bool open_loop;
    int64_t profile_us; // 0 makes no flamegraphs.
} km_sweep;

// Refuses a sweep that an operation cannot do, or whose results would be too large to read back.
KM_RESULT km_sweep_check(const km_sweep *sweep);
// Adds a study for each operation. Whatever it returns, the results hold what was measured.
KM_RESULT km_sweep_run(const km_sweep *sweep, km_results *results);
