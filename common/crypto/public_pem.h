// Public keys as SubjectPublicKeyInfo PEM.
#pragma once

#include "common/base/arena.h"

// Empty for an empty key, as a symmetric one has. It does not parse the DER.
const char *km_public_pem(km_span der, km_arena *arena) __attribute__((returns_nonnull));
// The DER again, in the arena.
KM_RESULT km_public_pem_to_der(const char *pem, km_arena *arena, km_span *out);
