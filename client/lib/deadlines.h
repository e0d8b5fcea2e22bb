// Ends the calls that have waited too long. The channel's lock must be held.
#pragma once

#include "client/lib/subchannels.h"

// A call ends at its timeout, or earlier once it is clear that no coordinator can be reached.
void km_deadlines_enforce(km_subchannels *subchannels, int64_t now_us);
