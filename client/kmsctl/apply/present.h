// Reading what the cluster holds. Each function adds to the state, and leaves it unsorted.
#pragma once

#include "client/kmsctl/apply/session.h"
#include "client/kmsctl/formats/state_file.h"

// All items of one kind. Issuers and namespaces take the namespace "".
KM_RESULT km_present_read(km_apply_session *session, km_state_kind kind, const char *namespace, km_state *state);
// The keys that were deleted and can still be brought back.
KM_RESULT km_present_read_deleted_keys(km_apply_session *session, const char *namespace, km_state *state);
// Adds a namespace by its name alone.
km_state_item *km_present_add_namespace(km_state *state, km_arena *arena, const char *name);
