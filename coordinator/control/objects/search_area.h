// Where a search needs to look, given the names that its caller may list. So its cost does not depend on the objects of
// other scopes. Policy is still asked about each name.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "store/attribute_search.h"

// `term` is any that all matches have. The result lives in the context's arena.
KM_RESULT km_search_area_find(km_handler_context *context, const char *name_prefix, int64_t term, km_search_area *out);
