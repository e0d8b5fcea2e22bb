// Making an existing cluster smaller for a while, by draining nodes.
#pragma once

#include "bench/testbed/testbed.h"

typedef struct {
    km_testbed *testbed;
    const char **nodes; // Those with a ready software worker. A node that was drained before is left alone.
    size_t count;
    size_t serving; // The nodes after these are drained.
} km_drainer;

KM_RESULT km_drainer_open(km_testbed *testbed, km_drainer *drainer);
// Leaves the first `serving` nodes at work, and waits until every coordinator knows.
KM_RESULT km_drainer_set_serving(km_drainer *drainer, size_t serving);
// Undrains the nodes that it drained.
void km_drainer_free(km_drainer *drainer);
