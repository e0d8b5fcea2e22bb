// A limit on events per second, with bursts of one second's worth. Start with {0}.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A token bucket, kept as the time at which it will be full again.
typedef struct {
    int64_t full_ns;
} km_rate;

// Counts an event, unless it is over the limit.
static inline bool km_rate_allows(km_rate *rate, uint32_t per_second, int64_t now_us) {
    const int64_t second_ns = 1000000000, now_ns = now_us * 1000;
    int64_t full_ns = (rate->full_ns > now_ns ? rate->full_ns : now_ns) + second_ns / per_second;
    if (full_ns - now_ns > second_ns)
        return false;
    rate->full_ns = full_ns;
    return true;
}
