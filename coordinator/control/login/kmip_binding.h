// What writing or deleting a role means for its KMIP binding.
#pragma once

#include "coordinator/control/context/handler_context.h"

// In the open change, before the role is written with this binding, which may be NULL, or is deleted. It checks that
// the caller may do that and that no other role's clients are locked out by it. It revokes the tokens of the role's
// KMIP clients, so that the KMIP port logs them in again.
KM_RESULT km_kmip_binding_replace(km_handler_context *context, const char *role, const Pb__KmipBinding *binding);
