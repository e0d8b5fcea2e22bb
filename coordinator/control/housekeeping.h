// What happens as time passes: keys rotate, versions are promoted and destroyed, and old rows are pruned. Every
// coordinator looks for such work. The change's lock, and a second look under it, make each step happen once.
#pragma once

#include "coordinator/control/context/handler_context.h"

// What one round leaves for the next. Start with {0}. Rounds never overlap.
typedef struct {
    int64_t next_prune_us;
} km_housekeeping;

// One round. The runner starts one every second, on a thread of its own.
KM_RESULT km_housekeeping_run(km_housekeeping *housekeeping, km_handler_context *context);
