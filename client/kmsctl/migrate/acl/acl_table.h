// Vault's rules sorted by the grants that they bear on, and what Vault decides by them.
#pragma once

#include "client/kmsctl/migrate/acl/acl_match.h"
#include "client/kmsctl/migrate/acl/grant_paths.h"

// A rule that covers one of a grant's paths.
typedef struct km_acl_entry {
    const km_acl_rule *rule;
    km_key_pattern keys;
    unsigned rank; // Comes before the order of the rules. Only a listing has several ranks.
    struct km_acl_entry *next;
} km_acl_entry;

// Start with {0}.
typedef struct {
    km_acl_entry *entries[KM_GRANT_COUNT][KM_MAX_GRANT_PATHS];
    bool concerns[KM_GRANT_COUNT];
} km_acl_table;

// Adds the rules of one policy. With those of several, the table decides as Vault does for a token that has them all.
void km_acl_table_add(km_acl_table *table, const km_acl_rule *rules, const char *mount, km_arena *arena);

// Each array has an item for each of the grant's paths.
typedef struct {
    bool allowed;
    const km_acl_entry *allowed_by[KM_MAX_GRANT_PATHS]; // If it is allowed.
    const km_acl_entry *refused_by[KM_MAX_GRANT_PATHS]; // The rule that Vault follows, if that does not allow it.
    const km_acl_rule *veto;    // A refusal that has no certain place in Vault's order, and so beats every rule.
    const km_acl_rule *partial; // If it is not allowed: a rule that allows some of what the grant does.
} km_acl_verdict;

// For one key, or for those keys with a prefix that no longer pattern covers.
km_acl_verdict km_acl_decide(const km_acl_table *table, size_t grant, km_key_pattern keys);
int km_acl_entry_compare(const km_acl_entry *a, const km_acl_entry *b);
// For a token that has both policies: the rule of `verdict` that takes away what `allowed_by` allows, or NULL.
const km_acl_rule *km_acl_overrules(const km_acl_verdict *verdict, const km_acl_entry *const *allowed_by);
// Whether any rule has a capability that some grant needs.
bool km_acl_table_may_allow(const km_acl_table *table);
