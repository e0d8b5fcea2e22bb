// Turning perf's samples into the folded stacks of a km_profile.
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"

// Appends the folded stacks of these processes, from the output of `perf script -F pid,ip,sym,dso`.
void km_profile_fold(km_span script, const pid_t *pids, size_t pid_count, km_buffer *out);
