// A limit on how often something happens. Start with {0}.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A token bucket, kept as the time at which it will be full again.
typedef struct {
    int64_t full_ns;
} km_rate;

// Counts an event, unless it is over the limit. The bucket holds `capacity_ns`, and each event takes `cost_ns` of it.
static inline bool km_rate_take(km_rate *rate, int64_t cost_ns, int64_t capacity_ns, int64_t now_us) {
    const int64_t now_ns = now_us * 1000;
    int64_t full_ns = (rate->full_ns > now_ns ? rate->full_ns : now_ns) + cost_ns;
    if (full_ns - now_ns > capacity_ns)
        return false;
    rate->full_ns = full_ns;
    return true;
}

// The same for so many events a second, with bursts of one second's worth.
static inline bool km_rate_allows(km_rate *rate, uint32_t per_second, int64_t now_us) {
    const int64_t second_ns = 1000000000;
    return km_rate_take(rate, second_ns / per_second, second_ns, now_us);
}

static inline bool km_rate_is_full(const km_rate *rate, int64_t now_us) {
    return rate->full_ns <= now_us * 1000;
}
