// Keys that are only bytes, with no structure around them: raw, as text, in hex or in base64. For key_file.c.
#pragma once

#include "client/kmsctl/formats/key_file/key_file.h"

// Both are as km_key_file_parse, and need the type among the hints.
KM_RESULT km_bare_key_parse_bytes(km_span bytes, const km_key_file_hints *hints, km_key_file *out);
KM_RESULT km_bare_key_parse_ed25519(km_span bytes, const km_key_file_hints *hints, km_key_file *out);
// With its public key beside it, an Ed25519 key proves its own type. If it does, this sets the type among the hints.
bool km_bare_key_is_ed25519_pair(km_span bytes, km_key_file_hints *hints);
// Whether the text is base64 of as many bytes as an Ed25519 seed, or its public key, has.
bool km_bare_key_is_seed_sized(km_span base64);
