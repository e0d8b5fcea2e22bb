// Keeps a caller from getting rid of the denials in its own policies, even an admin. Each check gives KM_DENIED, and
// reads those policies from the database, since the cached ones may be a moment behind.
#pragma once

#include "coordinator/control/context/handler_context.h"

// For whatever leads to a token with these policies in the call's namespace: a new token, a role or a role's secret.
// They must include each of the caller's policies that denies.
KM_RESULT km_check_own_denials_pass_on(km_handler_context *context, const char *const *policies, size_t count);
// For a change to a policy of the call's namespace. If the caller holds it, `replacement` must have all its denials.
// NULL stands for deleting it.
KM_RESULT km_check_own_denials_stay(km_handler_context *context, const char *name, const Pb__Policy *replacement);
// Why a token of the default namespace cannot change issuers although it has the grant, or NULL if it can.
const char *km_obstacle_to_changing_issuers(const km_grants *grants);
