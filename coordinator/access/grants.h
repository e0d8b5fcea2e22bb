// What a token's policies allow, compiled for the hot path. It never changes, so any thread may ask it.
#pragma once

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

typedef struct {
    bool admin;
    size_t rule_count, denial_count;
    struct km_grant_rule *rules, *denials;
} km_grants;

// The result lives in the arena. Its rules and its denials keep the order of the policies.
km_grants km_grants_compile(const Pb__Token *token, Pb__Policy *const *policies, size_t policy_count, km_arena *arena);
// Whether a rule or the policy "admin" grants the method on that key, and no denial matches.
bool km_grants_allow_key(const km_grants *grants, km_method_id method, km_span key);
// Whether any rule names the method, whatever its keys, and no denial refuses it for every key.
bool km_grants_allow(const km_grants *grants, km_method_id method);
// Whether there is a name for which km_grants_allow_key holds. It gives up and says yes once it has found 64 of the
// granted patterns denied, or fewer if the denials have over 128 patterns.
bool km_grants_allow_some_key(const km_grants *grants, km_method_id method);
// Whether a denial matches. `key` is empty if the method concerns no single key.
bool km_grants_deny(const km_grants *grants, km_method_id method, km_span key);
// The key patterns of the rules that grant the method, in the arena; "*" for an admin. Denials are not considered.
size_t km_grants_key_patterns(const km_grants *grants, km_method_id method, km_arena *arena, km_span **out);
// Whether one denial refuses the method on every key whose name starts with the prefix.
bool km_grants_deny_prefix(const km_grants *grants, km_method_id method, km_span prefix);

// Whether the rule, or the denial, at that index is one that makes the functions above answer as they do. `key` is
// empty if the method concerns no single key.
bool km_grants_rule_matches(const km_grants *grants, size_t index, km_method_id method, km_span key);
bool km_grants_denial_matches(const km_grants *grants, size_t index, km_method_id method, km_span key);
// Whether a policy's rule, once compiled, grants or denies any of the grants on keys for that key.
bool km_rule_reaches_key(const Pb__Rule *source, bool is_denial, km_span key);
