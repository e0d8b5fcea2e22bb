// The limit that Keymill's speed is stated against: one OpenSSL operation in a loop, on a ready context.
#pragma once

#include "bench/load/operation.h"

typedef struct km_bare km_bare;

typedef struct {
    double per_second; // Of all loops together.
    double per_cpu_second;
} km_bare_rate;

// Makes a throwaway key. With `fips` it uses OpenSSL's FIPS provider.
KM_RESULT km_bare_new(const km_bench_op *op, bool fips, km_bare **out);
// Starts loops on threads of their own, all pinned to `core`, or free to move if that is -1.
KM_RESULT km_bare_start(km_bare *bare, size_t payload_bytes, size_t loops, int core);
// Stops them, once each has done some work.
KM_RESULT km_bare_stop(km_bare *bare, km_bare_rate *out);
// Starts free loops, waits and stops them.
KM_RESULT km_bare_run(km_bare *bare, size_t payload_bytes, size_t loops, int64_t duration_us, km_bare_rate *out);
void km_bare_free(km_bare **bare);
