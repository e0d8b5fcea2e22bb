// Points in time as people write them.
#pragma once

#include "common/base/span.h"

// Gives Unix microseconds for one of these:
//   - a duration, which counts back from now_us: "24h";
//   - a date, which is its first instant in UTC: "2025-01-31";
//   - RFC 3339, in which the seconds are optional: "2025-01-31T09:30:00.5+01:00";
//   - a time as kmsctl prints it: "2025-01-31 09:30:00 UTC".
// A time of day without a zone is refused. A moment before 1970 gives 0.
KM_RESULT km_moment_parse(km_span text, int64_t now_us, int64_t *out_us);
// The same without durations. A moment before 1970 is negative.
KM_RESULT km_moment_parse_date(km_span text, int64_t *out_us);
