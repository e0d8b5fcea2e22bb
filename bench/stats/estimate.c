// The median with a distribution-free interval. A stalled round on a shared machine would distort a mean and its
// interval, but it moves a median by only one rank.
#include "bench/stats/estimate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

km_estimate km_estimate_of(const double *values, size_t count) {
    if (count == 0 || count > KM_MAX_ROUNDS)
        return (km_estimate){NAN, NAN, NAN, NAN};
    double sorted[KM_MAX_ROUNDS];
    memcpy(sorted, values, count * sizeof *values);
    qsort(sorted, count, sizeof *sorted, ascending);

    // The number of values below the true median is binomial. `tail` is the chance of at most `dropped` of them.
    size_t dropped = 0;
    double term = ldexp(1, -(int)count), tail = term;
    for (;;) {
        term *= (double)(count - dropped) / (double)(dropped + 1);
        if (1 - 2 * (tail + term) < 0.9)
            break;
        tail += term;
        dropped++;
    }
    return (km_estimate){
        .median = sorted[(count - 1) / 2] / 2 + sorted[count / 2] / 2,
        .low = sorted[dropped],
        .high = sorted[count - 1 - dropped],
        .confidence = 1 - 2 * tail,
    };
}
