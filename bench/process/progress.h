// Progress on standard error: a bar that redraws itself on a terminal, and a line now and then elsewhere.
#pragma once

#include "common/base/status.h"

// Starts a bar for work that is planned to take this long. The time left follows how the plan has held so far.
void km_progress_start(int64_t planned_us);
// Says what runs next, and how much of the plan it is.
void km_progress_step(const char *what, int64_t planned_us);
// For work outside a plan. Shown on a terminal only.
void km_progress_say(const char *what);
// A line that stays.
void km_progress_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
void km_progress_clear(void);
