// Reading a histogram.
#include "bench/stats/histogram.h"

#include <math.h>

uint64_t km_histogram_bucket_ns(size_t bucket) {
    size_t octave = bucket >> KM_HISTOGRAM_STEP_BITS;
    size_t shift = octave > 0 ? octave - 1 : 0;
    uint64_t start = (uint64_t)(bucket - (shift << KM_HISTOGRAM_STEP_BITS)) << shift;
    return start + (UINT64_C(1) << shift) / 2;
}

uint64_t km_histogram_total(const km_histogram *histogram) {
    uint64_t total = 0;
    for (size_t i = 0; i < KM_HISTOGRAM_BUCKETS; i++)
        total += histogram->counts[i];
    return total;
}

double km_histogram_percentile_us(const km_histogram *histogram, double percent) {
    // The small subtraction keeps 99.9% of 1,000 from rounding up to rank 1,000.
    double rank = fmax(1, ceil((double)km_histogram_total(histogram) * percent / 100 - 1e-6));
    uint64_t seen = 0;
    for (size_t i = 0; i < KM_HISTOGRAM_BUCKETS; i++) {
        seen += histogram->counts[i];
        if ((double)seen >= rank)
            return (double)km_histogram_bucket_ns(i) / 1000;
    }
    return 0;
}

void km_histogram_merge(km_histogram *into, const km_histogram *from) {
    for (size_t i = 0; i < KM_HISTOGRAM_BUCKETS; i++)
        into->counts[i] += from->counts[i];
}
