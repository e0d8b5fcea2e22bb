// The rules that a response shows, each with its policy and its place there.
#pragma once

#include "common/formats/protobuf.h"

// One rule can take 32 KiB, so a response's rules are bounded by size as well as by number.
enum { KM_MAX_LISTED_RULE_BYTES = 1 << 20 };

typedef struct {
    km_arena *arena; // The rules are copied into it.
    size_t max_count, max_bytes;
    Pb__PolicyRule **rules;
    size_t count, bytes;
    bool full; // A rule was left out, and so are all later ones.
} km_rule_list;

// `number` counts from 1, as in keymill.v1.PolicyRule.
KM_RESULT km_rule_list_add(km_rule_list *list, const char *policy, bool deny, size_t number, const Pb__Rule *rule);
// The rule that stands for the built-in policy "admin".
Pb__Rule *km_rule_of_admin(km_arena *arena);
