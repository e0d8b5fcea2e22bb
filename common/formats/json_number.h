// Whole numbers in any of JSON's notations.
#pragma once

#include "common/base/span.h"

// Reads a number without a sign, such as 1000, 1000.0 or 1e3, exactly. False unless it is whole and fits.
bool km_json_number_to_u64(km_span text, uint64_t *out);
