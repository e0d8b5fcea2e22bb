// A CPU profile as folded stacks, and the area of work that each frame belongs to.
#pragma once

#include "bench/results/results.h"
#include "common/base/buffer.h"

enum { KM_MAX_STACK_FRAMES = 128 };

typedef struct km_profile {
    struct km_profile *next;
    const char *role; // "coordinator" or "worker".
    // A line for each stack: "module`function" frames from the root, joined by ';', then a space and the count.
    const char *stacks;
} km_profile;

typedef enum {
    KM_AREA_CRYPTO,
    KM_AREA_SERIALISATION,
    KM_AREA_TRANSPORT,
    KM_AREA_LOCKS,
    KM_AREA_KERNEL,
    KM_AREA_OTHER,
    KM_AREA_COUNT,
} km_area;
extern const char *const km_area_names[KM_AREA_COUNT];

typedef struct {
    km_span frames[KM_MAX_STACK_FRAMES];
    km_area areas[KM_MAX_STACK_FRAMES];
    size_t depth;
    uint64_t samples;
} km_stack;

// Takes the next stack from the text, skipping lines that are not one. False at the end.
bool km_profile_next_stack(km_span *stacks, km_stack *out);
// The share of the samples that ended in each area. Returns the number of samples.
uint64_t km_profile_shares(const km_profile *profile, double shares[KM_AREA_COUNT]);
