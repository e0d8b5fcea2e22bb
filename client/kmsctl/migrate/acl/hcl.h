// Reads the part of HCL 1 that Vault's policies use. It refuses the rest, such as heredocs and interpolation, so that
// it never reads a policy differently from Vault.
#pragma once

#include "common/formats/json.h"

enum { KM_HCL_MAX_BYTES = 1 << 20, KM_HCL_MAX_DEPTH = 16 };

// The tree is that of the same document in JSON: `a "b" { c = 1 }` reads as {"a": {"b": {"c": 1}}}, and a name may
// repeat. A number is a string in it. The tree lives in the arena. An error gives the line.
KM_RESULT km_hcl_parse(km_span text, km_arena *arena, const km_json **out);
