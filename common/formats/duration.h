// Durations as people write them.
#pragma once

#include "common/base/buffer.h"

// Seconds ("90", "1.5"), or parts with the units ms, s, m, h and d ("1h30m"). Never negative.
KM_RESULT km_duration_parse(km_span text, int64_t *out_ms);
// Appends such as "1d12h", and nothing for 0.
void km_duration_print(uint64_t seconds, km_buffer *out);
