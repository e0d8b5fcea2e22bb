// The attributes that a search asks for, and whether a key has them.
#pragma once

#include "common/objects/attributes.h"

enum { KM_MAX_FILTER_ATTRIBUTES = 64, KM_MAX_SEARCH_RESULTS = 10000 };

// Refuses what could never match, since a caller would take the empty answer for the truth. The filter borrows the
// values.
KM_RESULT km_attribute_filter_make(km_attributes given, km_arena *arena, km_attributes *out);
// Whether each attribute of the filter matches an instance in the list. A structure matches by the fields that are
// given, a mask by its bits, and two times for one attribute are an inclusive range. An attribute with neither a value
// nor fields matches any instance. A standard date that is not set counts as the largest time.
bool km_attribute_filter_matches(km_attributes filter, km_attributes list);
