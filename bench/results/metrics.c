// The standard kinds of figure. docs/formats/bench-results.md lists them.
#include "bench/results/metrics.h"

#define METRIC(id, name, label, unit, better) \
    const km_metric km_metric_##id = {name, label, KM_UNIT_##unit, KM_BETTER_##better}

METRIC(throughput, "ops_per_second", "Throughput", PER_SECOND, HIGHER);
METRIC(errors, "errors", "Errors", COUNT, NEITHER);
METRIC(p50, "p50_us", "Latency p50", MICROSECONDS, LOWER);
METRIC(p90, "p90_us", "Latency p90", MICROSECONDS, NEITHER);
METRIC(p99, "p99_us", "Latency p99", MICROSECONDS, NEITHER);
METRIC(p999, "p999_us", "Latency p99.9", MICROSECONDS, NEITHER);
METRIC(per_cpu_second, "ops_per_cpu_second", "Operations per server CPU-second", COUNT, HIGHER);
METRIC(coordinator_cpu, "coordinator_cpu_seconds", "Coordinators' CPU time a round", SECONDS, NEITHER);
METRIC(coordinator_busy, "coordinator_busy", "Coordinator busy", SHARE, NEITHER);
METRIC(coordinator_memory, "coordinator_resident_bytes", "Largest coordinator's memory", BYTES, NEITHER);
METRIC(coordinator_thread_busy, "coordinator_thread_busy", "Coordinator's busiest thread", SHARE, NEITHER);
METRIC(front_thread_busy, "front_thread_busy", "Busiest front thread", SHARE, NEITHER);
METRIC(loop_thread_busy, "loop_thread_busy", "Pipeline's loop busy", SHARE, NEITHER);
METRIC(link_thread_busy, "link_thread_busy", "Busiest thread of the worker link", SHARE, NEITHER);
METRIC(background_thread_busy, "background_thread_busy", "Busiest audit, log or database thread", SHARE, NEITHER);
METRIC(all_fronts_busy, "all_fronts_busy", "Front threads busy, summed", SHARE, NEITHER);
METRIC(worker_cpu, "worker_cpu_seconds", "Workers' CPU time a round", SECONDS, NEITHER);
METRIC(worker_busy, "worker_busy", "Workers busy", SHARE, NEITHER);
METRIC(worker_memory, "worker_resident_bytes", "Largest worker's memory", BYTES, NEITHER);
METRIC(generator_cpu, "generator_cpu_seconds", "Generator's CPU time a round", SECONDS, NEITHER);
METRIC(generator_busy, "generator_busy", "Generator busy", SHARE, NEITHER);
METRIC(generator_thread_busy, "generator_thread_busy", "Generator's busiest thread", SHARE, NEITHER);
METRIC(generator_memory, "generator_resident_bytes", "Generator's memory", BYTES, NEITHER);
METRIC(machine_busy, "machine_busy", "Cores busy", SHARE, NEITHER);
METRIC(others_busy, "others_busy", "Cores taken by other programs", SHARE, NEITHER);
METRIC(queue_wait, "queue_wait_us", "Mean wait for a worker", MICROSECONDS, NEITHER);
METRIC(speed_up, "speed_up", "Speed-up", RATIO, NEITHER);
METRIC(efficiency, "efficiency", "Efficiency", SHARE, NEITHER);
METRIC(ideal, "ideal_ops_per_second", "Ideal throughput", PER_SECOND, NEITHER);
METRIC(bare_per_cpu_second, "bare_ops_per_cpu_second", "Bare OpenSSL operations per CPU-second", COUNT, NEITHER);
