// Has malloc give freed memory back to the kernel while the process is large for its limit.
#pragma once

#include "common/net/loop/loop.h"

// Embed it. The fields are its own.
typedef struct {
    size_t limit_bytes;
    bool is_trimming;
    uint64_t trimmed_bytes; // The resident size after the last trim.
    unsigned reviews_since_trim;
    km_timer review;
} km_heap_trimmer;

// Start it after the worker link, which gives malloc its usual settings. With a limit of 0 it does nothing.
void km_heap_trimmer_start(km_heap_trimmer *trimmer, km_loop *loop, size_t limit_bytes);
