// The table of fronts.
#pragma once

#include "coordinator/fronts/front.h"

enum { KM_MAX_FRONTS = 8 };

// Ends with NULL.
extern const km_front *const km_fronts[KM_MAX_FRONTS];
