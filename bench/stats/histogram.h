// Latencies in log-linear buckets, each at most 1/64 wide of its value. Start with {0}.
#pragma once

#include <stdint.h>

#include "common/base/status.h"

enum {
    KM_HISTOGRAM_STEP_BITS = 6,
    KM_HISTOGRAM_TOP_BIT = 40, // 18 minutes in nanoseconds. Longer times land in the last bucket.
    KM_HISTOGRAM_BUCKETS = (KM_HISTOGRAM_TOP_BIT - KM_HISTOGRAM_STEP_BITS + 1) << KM_HISTOGRAM_STEP_BITS,
};

typedef struct {
    uint64_t counts[KM_HISTOGRAM_BUCKETS];
} km_histogram;

static inline size_t km_histogram_bucket(uint64_t ns) {
    ns = KM_MIN(ns, (UINT64_C(1) << KM_HISTOGRAM_TOP_BIT) - 1);
    size_t shift = (size_t)(63 - __builtin_clzll(ns | 1U << KM_HISTOGRAM_STEP_BITS)) - KM_HISTOGRAM_STEP_BITS;
    return (shift << KM_HISTOGRAM_STEP_BITS) + (ns >> shift);
}

// Any thread may record.
static inline void km_histogram_record(km_histogram *histogram, uint64_t ns) {
    __atomic_fetch_add(&histogram->counts[km_histogram_bucket(ns)], 1, __ATOMIC_RELAXED);
}

// The middle of a bucket.
uint64_t km_histogram_bucket_ns(size_t bucket);
uint64_t km_histogram_total(const km_histogram *histogram);
// The time within which that percentage of the calls ended. 0 if there were none.
double km_histogram_percentile_us(const km_histogram *histogram, double percent);
void km_histogram_merge(km_histogram *into, const km_histogram *from);
