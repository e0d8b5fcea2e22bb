// Which keys a rule of Vault covers on one of Transit's paths, and which of two rules Vault follows.
#pragma once

#include "client/kmsctl/migrate/acl/acl_policy.h"

// One key, or all keys whose names start with the text.
typedef struct {
    km_span text;
    bool is_prefix;
} km_key_pattern;

// Whether the rule covers `path` for any key, and if so for which. Three segments of `path` are placeholders:
//   @  the key's name. A path without it concerns every key.
//   ?  every value at once, so only a wildcard of the rule covers it.
//   ~  any one option that Transit takes in a path, such as a hash or a version.
bool km_acl_match(const km_acl_rule *rule, km_span path, km_key_pattern *keys);
// Of two rules that cover a request, Vault follows only the greater. It merges those that are equal.
int km_acl_compare(const km_acl_rule *a, const km_acl_rule *b);
// In the order of their texts, with a prefix before the key of the same name.
int km_key_pattern_compare(km_key_pattern a, km_key_pattern b);
// Whether every key of `inner` is a key of `outer`.
bool km_key_pattern_covers(km_key_pattern outer, km_key_pattern inner);
