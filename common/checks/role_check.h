// What a role must be like to be stored, and the limits on the logins to it.
#pragma once

#include "common/formats/protobuf.h"

enum { KM_MAX_TOKEN_POLICIES = 16, KM_MAX_ROLE_TTL_SECONDS = 30 * 86400, KM_JWT_CLOCK_SKEW_SECONDS = 60 };

// Fills in the audience and the lifetime too, so that a stored role means the same whatever later versions default to.
KM_RESULT km_role_check(Pb__Role *role);
// Whether it has any way to log in.
bool km_role_admits_anyone(const Pb__Role *role);
// "*.example.org" must not take spiffe://elsewhere/a.example.org, so a pattern matches only names of its own kind: a
// URI has a colon, and other names have none.
bool km_role_pattern_matches(const char *pattern, km_span name);
// Whether one of two certificate names or patterns matches all that the other does.
bool km_role_patterns_nest(const char *one, const char *other);
