// A policy as a file: {"rules": [{"operations": ["encrypt"], "keys": ["orders-*"]}]}. A "name" is allowed.
#pragma once

#include "common/formats/protobuf.h"

enum { KM_MAX_POLICY_FILE_BYTES = 1 << 20 };

KM_RESULT km_policy_file_parse(km_span text, km_arena *arena, Pb__Policy **out);
// Appends it with a rule on each line.
void km_policy_file_print(const Pb__Policy *policy, km_buffer *out);
