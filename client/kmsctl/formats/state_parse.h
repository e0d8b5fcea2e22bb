// Reading a state file. This checks its form; whether the items make sense is for apply/item_check.h.
#pragma once

#include "client/kmsctl/formats/state_file.h"

// The state is sorted, and lives in the arena. If the top level has keys, policies or roles, even as empty sections, it
// holds a namespace named "". A failure sets *line.
KM_RESULT km_state_parse(km_span text, km_arena *arena, km_state *out, size_t *line);
