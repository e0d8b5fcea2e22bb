// The Universal Scalability Law: X(n) = single * n / (1 + contention * (n - 1) + crosstalk * n * (n - 1)).
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The law has three parameters, so a fit to fewer than four points could not be wrong.
enum { KM_USL_MIN_POINTS = 4 };

typedef struct {
    double single;
    double contention; // The serial share of the work.
    double crosstalk;  // The cost of keeping workers in step.
    double worst_miss; // The largest distance of a point from the fit, as a share of the point.
} km_usl;

// Least squares, with neither cost below 0. The n must differ. False if there are too few points, or no sensible fit.
bool km_usl_fit(const double *n, const double *throughput, size_t count, km_usl *out);
double km_usl_throughput(const km_usl *law, double n);
// Where throughput is highest. INFINITY if it never falls.
double km_usl_peak(const km_usl *law);
