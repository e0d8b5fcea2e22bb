// What a policy must be like to be stored. A rule that could never grant or deny anything is a mistake, and is refused.
#pragma once

#include "common/formats/protobuf.h"

// Every call of a token that holds the policy may have to walk it.
enum { KM_MAX_POLICY_RULES = 64, KM_MAX_POLICY_PATTERNS = 256 };

KM_RESULT km_policy_check(const Pb__Policy *policy);
