// Who may hand out what a role gives.
#pragma once

#include "coordinator/control/context/handler_context.h"

// Whether the caller could give a token the role's policies and rate limit.
KM_RESULT km_role_check_giver(km_handler_context *context, const Pb__Role *role);
