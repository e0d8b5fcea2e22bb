// Making an existing cluster smaller for a while, by draining nodes.
#pragma once

#include "bench/testbed/testbed.h"

typedef struct {
    km_rig *rig;
    const char **nodes; // Those with a ready software worker. A node that was drained before is left alone.
    size_t count;
    size_t serving; // The nodes after these are drained.
} km_drains;

KM_RESULT km_drains_open(km_rig *rig, km_drains *drains);
// Leaves the first `serving` nodes at work, and waits until every coordinator knows.
KM_RESULT km_drains_keep(km_drains *drains, size_t serving);
// Ends the drains that it made.
void km_drains_free(km_drains *drains);
