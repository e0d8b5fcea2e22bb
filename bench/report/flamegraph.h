// A profile as an interactive flamegraph.
#pragma once

#include "bench/results/profile.h"

// The colour of each area, here and in the report's pages. Dark text is readable on all of them.
extern const char *const km_area_colours[KM_AREA_COUNT];

// A whole SVG file. A click zooms, and the search button highlights frames.
void km_flamegraph_to_svg(const km_profile *profile, const char *title, km_buffer *out);
