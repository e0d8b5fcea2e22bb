// The claims of a JSON Web Token that is to be signed (RFC 7519). Everything lives in the arena.
#pragma once

#include "common/formats/json.h"

enum { KM_MAX_CLAIMS_BYTES = 1 << 20, KM_MAX_CLAIMS = 1000 };

typedef struct {
    km_span name;
    km_span json; // The value.
} km_jwt_claim;

// Start with {.arena = arena}.
typedef struct {
    km_arena *arena;
    size_t count;
    km_jwt_claim items[KM_MAX_CLAIMS];
} km_jwt_claims;

// Adds the members of a JSON object. Numbers keep their digits. It refuses a claim that is given twice, and a
// registered one of the wrong type, since libraries disagree on those.
KM_RESULT km_jwt_claims_parse(km_span text, km_jwt_claims *claims);
// Adds or replaces one. `json` is its value, which is copied.
KM_RESULT km_jwt_claims_set(km_jwt_claims *claims, km_span name, km_span json);
bool km_jwt_claims_has(const km_jwt_claims *claims, const char *name);
// Appends them as one object.
void km_jwt_claims_write(const km_jwt_claims *claims, km_buffer *out);
