// What a role must be like to be stored, and the limits on the logins to it.
#pragma once

#include "common/formats/protobuf.h"

enum { KM_MAX_TOKEN_POLICIES = 16, KM_MAX_ROLE_TTL_SECONDS = 30 * 86400, KM_JWT_CLOCK_SKEW_SECONDS = 60 };

// Fills in the audience and the lifetime too, so that a stored role means the same whatever later versions default to.
KM_RESULT km_role_check(Pb__Role *role);
// Whether it has any way to log in.
bool km_role_admits_anyone(const Pb__Role *role);
// Either may be NULL.
bool km_kmip_bindings_equal(const Pb__KmipBinding *one, const Pb__KmipBinding *other);
