// From what one call costs to the size of a cluster. docs/sizing.md gives the same rules in words.
#pragma once

#include <stddef.h>

// CPU time for one call, in microseconds.
typedef struct {
    double worker;
    double fronts;      // All front threads together. More threads share it.
    double loop;        // The pipeline's.
    double link;        // The busiest of nng's threads.
    double background;  // The busiest of the other threads, such as the audit's.
    double coordinator; // The whole process.
} km_call_cost;

enum { KM_SPARE_SERVERS = 1 };

typedef struct {
    size_t workers, coordinators;           // Each includes the spare.
    size_t front_threads, coordinator_cpus; // Of each coordinator.
} km_cluster_size;

// The cost on the busiest thread that cannot be split, which caps a coordinator.
double km_call_cost_serial(const km_call_cost *cost);
// Without the spares, no thread is busier than `utilization`, where 1 is a full core.
km_cluster_size km_cluster_size_for(const km_call_cost *cost, double rate, double utilization);
