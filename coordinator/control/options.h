// The options that handlers and housekeeping read.
#pragma once

#include "common/options/options.h"

extern const km_option km_control_options[];

// For the coordinator's start, so that a mistake does not stay hidden until the first login.
KM_RESULT km_control_check_options(const km_options *options);
