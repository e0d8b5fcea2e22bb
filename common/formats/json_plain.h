// Finds the part of a string that JSON writes as it is: printable ASCII other than '"' and '\'. It may be a secret in
// base64, so the branches go the same way for every plain character, and none is used as an index.
#pragma once

#include "common/base/span.h"

// How many plain characters the text starts with.
size_t km_json_plain_len(km_span text);
