// The arithmetic of sizing.
#include "bench/sizing/cluster_size.h"

#include <math.h>

// The most that a coordinator takes by itself. A load that needs more is spread over more coordinators.
enum { MAX_ADVISED_FRONT_THREADS = 16 };

static size_t round_up(double count) {
    return (size_t)fmax(1, ceil(count));
}

double km_call_cost_serial(const km_call_cost *cost) {
    return fmax(cost->loop, fmax(cost->link, cost->background));
}

km_cluster_size km_cluster_size_for(const km_call_cost *cost, double rate, double utilization) {
    // The cores that each microsecond of a call's cost takes: in the cluster, and then in each coordinator.
    double cores = rate / utilization / 1e6;
    size_t coordinators = round_up(cores * fmax(km_call_cost_serial(cost), cost->fronts / MAX_ADVISED_FRONT_THREADS));
    double cores_each = cores / (double)coordinators;

    km_cluster_size size = {.workers = round_up(cores * cost->worker) + KM_SPARE_SERVERS,
                            .coordinators = coordinators + KM_SPARE_SERVERS,
                            .front_threads = 1,
                            .coordinator_cpus = round_up(cores_each * cost->coordinator)};
    // One front thread is the loop itself, so fronts that do not fit beside the pipeline take at least two.
    if (cores_each * (cost->fronts + cost->loop) > 1)
        size.front_threads = round_up(fmax(2, cores_each * cost->fronts));
    return size;
}
