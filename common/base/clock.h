// The two clocks: one for intervals and deadlines, one for dates.
#pragma once

#include <stdint.h>
#include <time.h>

#define KM_US_PER_MS INT64_C(1000)
#define KM_US_PER_SECOND INT64_C(1000000)

static inline int64_t km_clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * KM_US_PER_SECOND + now.tv_nsec / 1000;
}

// Monotonic.
static inline int64_t km_now_us(void) {
    return km_clock_us(CLOCK_MONOTONIC);
}

static inline int64_t km_unix_us(void) {
    return km_clock_us(CLOCK_REALTIME);
}

static inline struct timespec km_timespec(int64_t us) {
    return (struct timespec){.tv_sec = us / KM_US_PER_SECOND, .tv_nsec = us % KM_US_PER_SECOND * 1000};
}
