// Saying what limits a curve, from the threads' CPU use and the queue waits of its points.
#pragma once

#include "bench/results/results.h"

// Sets each measured point's `bound` to "workers", "coordinator", "load generator" or "cores", its `bound_thread`, and
// the curve's verdict.
void km_curve_judge(km_curve *curve);
// Fits the Universal Scalability Law to the points that are not oversubscribed, and adds its findings, its projection
// as a curve and a line of `chart`. If the points do not allow that, a note says why.
void km_curve_project(km_curve *curve, km_chart *chart);
