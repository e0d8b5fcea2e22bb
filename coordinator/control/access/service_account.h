// Checking a Kubernetes service-account token: a JWT, signed with RS256, ES256, ES384 or ES512.
#pragma once

#include "common/formats/json.h"
#include "coordinator/control/access/issuer_keys.h"

enum { KM_MAX_JWT_BYTES = 16 << 10 };

// It lives in the arena.
typedef struct {
    const char *name; // "namespace/name"
    const km_json *audiences;
} km_service_account;

// Checks the signature, the issuer and the times against `now`, in Unix seconds. Every refusal is KM_UNAUTHENTICATED.
// The audience depends on the role, and is left for km_service_account_is_for.
KM_RESULT km_service_account_verify(km_span jwt, const km_issuer_keys *keys, const char *issuer, int64_t now,
                                    km_arena *arena, km_service_account *out);
bool km_service_account_is_for(const km_service_account *account, const char *audience);
