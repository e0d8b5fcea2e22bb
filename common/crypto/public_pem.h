// Public keys as SubjectPublicKeyInfo PEM.
#pragma once

#include "common/base/arena.h"

// Any DER as one block of PEM with that label, such as "CERTIFICATE".
const char *km_pem_encode(const char *label, km_span der, km_arena *arena) __attribute__((returns_nonnull));
// Empty for an empty key, as a symmetric one has. It does not parse the DER.
const char *km_public_pem(km_span der, km_arena *arena) __attribute__((returns_nonnull));
// The DER again, in the arena. It reads only what km_public_pem writes.
KM_RESULT km_public_pem_to_der(const char *pem, km_arena *arena, km_span *out);

enum { KM_MAX_PUBLIC_PEM_BYTES = 8192 };

// The same for a caller's text, which must hold one PUBLIC KEY block and no other. It does not parse the DER.
KM_RESULT km_public_pem_read(km_span text, km_arena *arena, km_span *out);
