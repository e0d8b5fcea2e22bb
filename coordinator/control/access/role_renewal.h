// What keeps a token from a login from being renewed.
#pragma once

#include "coordinator/control/context/handler_context.h"

// KM_PRECONDITION if the token's role, or its issuer, was deleted, or the role would no longer give this token. It
// passes any token that no login gave.
KM_RESULT km_check_role_renews(km_handler_context *context, const Pb__Token *token);
// Whether the role has just these policies, in any order.
bool km_role_has_policies(const Pb__Role *role, const char *const *policies, size_t count);
