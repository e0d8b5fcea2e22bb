// The standard kinds of figure.
#pragma once

#include "bench/results/results.h"

// Recorded for every trial.
extern const km_metric km_metric_throughput, km_metric_errors;
extern const km_metric km_metric_p50, km_metric_p90, km_metric_p99, km_metric_p999;
extern const km_metric km_metric_generator_cpu, km_metric_generator_busy;
// Recorded for a trial with servers. "Busy" is CPU time over wall time, for each process of the role.
extern const km_metric km_metric_per_cpu_second;
extern const km_metric km_metric_coordinator_cpu, km_metric_coordinator_busy, km_metric_coordinator_memory;
extern const km_metric km_metric_worker_cpu, km_metric_worker_busy, km_metric_worker_memory;
extern const km_metric km_metric_generator_memory, km_metric_machine_busy, km_metric_others_busy, km_metric_queue_wait;
// Recorded for the threads of local processes. Each is that of the busiest thread of its kind, except the last.
extern const km_metric km_metric_coordinator_thread_busy, km_metric_generator_thread_busy;
extern const km_metric km_metric_front_thread_busy, km_metric_loop_thread_busy, km_metric_link_thread_busy;
extern const km_metric km_metric_background_thread_busy, km_metric_all_fronts_busy;
// Worked out afterwards.
extern const km_metric km_metric_speed_up, km_metric_efficiency, km_metric_ideal;
extern const km_metric km_metric_bare_per_cpu_second;
