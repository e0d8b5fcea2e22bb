// What a JSON Web Signature and the key set that verifies it must agree on.
#pragma once

#include "common/base/arena.h"

// The "kid" of a key's version.
static inline const char *km_jws_key_id(const char *key_name, uint32_t version, km_arena *arena) {
    return km_arena_printf(arena, "%s:v%u", key_name, version);
}
