// What a role asks of a verified JWT's claims, and the principal that it makes of them.
#pragma once

#include "common/formats/json.h"
#include "common/formats/protobuf.h"

// A name that starts with '/' is a JSON pointer (RFC 6901). NULL if there is no such claim.
const km_json *km_claim_find(const km_json *claims, const char *name);
// Checks the role's service accounts and claims, but not its audience. *principal lives in the arena.
KM_RESULT km_claims_admit(const km_json *claims, const Pb__Role *role, km_arena *arena, const char **principal);
// The service account that the token is for, as "namespace/name".
KM_RESULT km_claims_service_account(const km_json *claims, km_arena *arena, const char **out);
