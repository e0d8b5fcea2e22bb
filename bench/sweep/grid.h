// The curves of one operation's sweep, and what is concluded from them.
#pragma once

#include "bench/sweep/sweep.h"

// Each curve has a point for each worker count.
typedef struct {
    km_study *study;
    km_curve *by_depth[KM_MAX_SWEEP_VALUES];   // At the smallest payload.
    km_curve *by_payload[KM_MAX_SWEEP_VALUES]; // At the main depth. The first is one of by_depth: the main curve.
    km_curve *bare[KM_MAX_SWEEP_VALUES];       // For each payload.
    size_t depth_count, payload_count;
    km_point *efficiency; // With the bare loop on the worker's core. May be NULL.
    km_curve *open_loop;  // May be NULL.
} km_grid;

// The point of the main curve with the highest throughput among those that are not oversubscribed, or else the first.
const km_point *km_grid_best_point(const km_grid *grid);
// Adds speed-ups, efficiencies, verdicts, findings and charts, from whatever rounds there are.
void km_grid_conclude(km_grid *grid);
