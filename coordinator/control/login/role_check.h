// What a role must be like to be stored, and who may hand out what it gives.
#pragma once

#include "coordinator/control/context/handler_context.h"

// Printable ASCII without spaces, and not empty.
bool km_is_word(const char *text, size_t max_bytes);
// Fills in the audience and the lifetime too, so that a stored role means the same whatever later versions default to.
KM_RESULT km_role_check(Pb__Role *role);
// Whether the caller could give a token the role's policies and rate limit.
KM_RESULT km_role_check_giver(km_handler_context *context, const Pb__Role *role);
