// What a policy must be like to be stored. A rule that could never grant or deny anything is a mistake, and is refused.
#pragma once

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

// Every call of a token that holds the policy may have to walk it.
enum { KM_MAX_POLICY_RULES = 64, KM_MAX_POLICY_PATTERNS = 256 };

typedef struct {
    bool deny;
    size_t number; // Of the rule in its list, from 1. 0 for the policy as a whole.
    km_status status;
} km_policy_mistake;

enum { KM_MAX_POLICY_MISTAKES = KM_MAX_POLICY_RULES + 1 };

// Writes up to `room` mistakes, and gives their number: that of the name, then the first of each rule. The rules of a
// policy that is too large are not read.
size_t km_policy_find_mistakes(const Pb__Policy *policy, size_t room, km_policy_mistake *out);
// Fails with the first of them.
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
