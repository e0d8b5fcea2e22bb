// Issuing a token, for CreateToken and for Login.
#pragma once

#include "common/checks/role_check.h"
#include "coordinator/control/context/handler_context.h"
#include "store/tokens.h"

enum { KM_MAX_PRINCIPAL_BYTES = 256 };
#define KM_MAX_TTL_SECONDS (UINT64_C(100) * 365 * 86400)

// Checks that the caller may hand these policies on: they exist in the call's namespace, the caller holds them or is
// an admin, and none of the caller's policies that deny is left out.
KM_RESULT km_check_policies_to_give(km_handler_context *context, const char *const *policies, size_t count);

// In the open change. Start from km_token_new, and set principal, policies, ttl_seconds (0 never expires),
// max_expire_time, renewable and rate_limit. This sets the rest, and stores it in the call's namespace. End the change
// with km_commit, which keeps the secret out of the stored reply.
KM_RESULT km_token_issue(km_handler_context *context, Pb__Token *token, const char **secret);
// For a retry. KM_PRECONDITION if the token with that text, which the first attempt issued, has ended.
KM_RESULT km_check_issued_token_is_valid(km_handler_context *context, const char *secret);
// For the audit log.
const char *km_token_summary(const Pb__Token *token, km_arena *arena);
