// Reading and verifying a signed JWT. Every refusal is KM_UNAUTHENTICATED.
#pragma once

#include "common/crypto/issuer_keys.h"
#include "common/formats/json.h"

enum { KM_MAX_JWT_BYTES = 16 << 10 };

// It lives in the arena, and borrows the token's text.
typedef struct {
    const struct km_jwt_algorithm *algorithm;
    km_span key_id, signed_text, signature;
    const km_json *claims;
} km_jwt;

// Checks the form and the algorithm. Nothing in the token is to be trusted yet.
KM_RESULT km_jwt_parse(km_span text, km_arena *arena, km_jwt *out);
KM_RESULT km_jwt_check_issuer(const km_jwt *jwt, const char *issuer);
// Whether one of the keys has the id that the token names.
bool km_jwt_key_is_known(const km_jwt *jwt, const km_issuer_keys *keys);
KM_RESULT km_jwt_check_signature(const km_jwt *jwt, const km_issuer_keys *keys);
// `now` is in Unix seconds.
KM_RESULT km_jwt_check_times(const km_jwt *jwt, int64_t now);
KM_RESULT km_jwt_check_audience(const km_jwt *jwt, const char *audience);
