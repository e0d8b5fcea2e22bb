// Counts and latencies of finished calls.
#pragma once

#include "common/protocol/method.h"

// Bucket i holds latencies under 2^(i + KM_FIRST_BUCKET_BITS) microseconds, and the last one all the rest.
enum { KM_FIRST_BUCKET_BITS = 6, KM_LATENCY_BUCKETS = 20, KM_CODE_COUNT = KM_UNAUTHENTICATED + 1 };

typedef struct {
    uint64_t by_code[KM_CODE_COUNT];
    uint64_t by_latency[KM_LATENCY_BUCKETS];
    uint64_t latency_us;
} km_method_stats;

typedef struct {
    km_method_stats methods[KM_METHOD_ID_LIMIT];
} km_call_stats;

static inline void km_call_stats_add(km_call_stats *stats, km_method_id method, km_code code, int64_t latency_us) {
    km_method_stats *counts = &stats->methods[method];
    uint64_t us = (uint64_t)KM_MAX(latency_us, 0);
    uint64_t scaled = us >> KM_FIRST_BUCKET_BITS;
    int bucket = scaled ? 64 - __builtin_clzll(scaled) : 0; // The number of bits in `scaled`.

    counts->by_code[code]++;
    counts->by_latency[KM_MIN(bucket, KM_LATENCY_BUCKETS - 1)]++;
    counts->latency_us += us;
}
