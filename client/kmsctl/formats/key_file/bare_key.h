// Keys that are only bytes, with no structure around them: raw, as text, in hex or in base64. For key_file.c.
#pragma once

#include "client/kmsctl/formats/key_file/key_file.h"

// Both are as km_key_file_parse, and need the type among the hints.
KM_RESULT km_bare_key_parse_bytes(km_span bytes, const km_key_file_hints *hints, km_key_file *out);
KM_RESULT km_bare_key_parse_seed(km_span bytes, const km_key_file_hints *hints, km_key_file *out);
// A seed that is followed by its public key proves its own type. NULL if the bytes are no such pair.
const km_key_type *km_bare_key_pair_type(km_span bytes);
// Whether the type's seed may be followed by its public key, and the text is base64 of as many bytes as that seed has.
bool km_bare_key_is_seed_sized(const km_key_type *type, km_span base64);
