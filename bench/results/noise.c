// The warning about a noisy machine.
#include "bench/results/noise.h"

#include <math.h>
#include <stdio.h>

#include "bench/results/metrics.h"

#define NOISY_SHARE 0.25

bool km_point_is_noisy(const km_point *point) {
    return km_point_median(point, &km_metric_others_busy) >= NOISY_SHARE;
}

km_noise_warning km_results_noise(const km_results *results) {
    size_t measured = 0, noisy = 0;
    double worst = 0;
    KM_EACH(study, results->studies) {
        KM_EACH(curve, study->curves) {
            KM_EACH(point, curve->points) {
                double others = km_point_median(point, &km_metric_others_busy);
                measured += !isnan(others);
                noisy += km_point_is_noisy(point);
                worst = fmax(worst, others);
            }
        }
    }

    km_noise_warning warning = {""};
    if (noisy > 0)
        snprintf(warning.text, sizeof warning.text,
                 "The machine was noisy at %zu of %zu points: other programs took up to %.0f%% of its cores. "
                 "Measure again on a quiet machine.",
                 noisy, measured, fmin(worst, 1) * 100);
    return warning;
}
