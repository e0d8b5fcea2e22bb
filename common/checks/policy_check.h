// What a policy must be like to be stored. A rule that could never grant or deny anything is a mistake, and is refused.
#pragma once

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

// Every call of a token that holds the policy may have to walk it.
enum { KM_MAX_POLICY_RULES = 64, KM_MAX_POLICY_PATTERNS = 256 };

KM_RESULT km_policy_check(const Pb__Policy *policy);

static inline bool km_method_concerns_keys(const km_method *method) {
    return method->scope == KM_SCOPE_KEY || method->scope == KM_SCOPE_SOME_KEYS;
}

// The kinds of grant that a pattern of operations matches.
typedef struct {
    bool on_keys;   // Such as "encrypt" or "key.list".
    bool on_others; // Such as "random" or "policy.read".
    bool unchecked; // Such as "login" or "self.renew", for which no policy is asked.
} km_grant_kinds;

km_grant_kinds km_grant_kinds_of(const char *pattern);
