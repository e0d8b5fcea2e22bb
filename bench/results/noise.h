// Telling whether other programs disturbed a run.
#pragma once

#include "bench/results/results.h"

typedef struct {
    char text[192];
} km_noise_warning;

// Whether other programs took a quarter of the cores or more, in the median of the point's rounds.
bool km_point_is_noisy(const km_point *point);
// Empty if no point is noisy.
km_noise_warning km_results_noise(const km_results *results);
