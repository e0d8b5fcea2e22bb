// The median of a few rounds, and how sure it is.
#pragma once

#include <stddef.h>

enum { KM_MAX_ROUNDS = 100 };

typedef struct {
    double median, low, high;
    double confidence; // The chance that low to high holds the true median, whatever the distribution.
} km_estimate;

// The interval runs between two of the values: the narrowest such pair with a confidence of 90% or more, or else the
// extremes. Five rounds give 94%. `count` is at most KM_MAX_ROUNDS; with none, every field is NAN.
km_estimate km_estimate_of(const double *values, size_t count);
