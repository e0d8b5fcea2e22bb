// Grants by the names that policies use, and whether a token can use one. Several methods may share a name.
#pragma once

#include "coordinator/access/decision.h"

typedef struct {
    const char *name;
    km_method_id id; // Of a method that has this grant, or of an extra grant. A rule treats all such methods alike.
    // KM_SCOPE_SOME_KEYS if any of those methods can be called without naming a key.
    km_method_scope scope;
} km_named_grant;

enum { KM_MAX_NAMED_GRANTS = KM_METHOD_ID_LIMIT };

// Gives their number. They are in name order, and include those for which no policy is asked, such as "login".
size_t km_named_grants_list(km_named_grant out[KM_MAX_NAMED_GRANTS]);
KM_RESULT km_named_grant_find(const char *name, km_named_grant *out);

static inline bool km_named_grant_is_on_keys(const km_named_grant *grant) {
    return grant->scope == KM_SCOPE_KEY || grant->scope == KM_SCOPE_SOME_KEYS;
}

static inline bool km_named_grant_is_checked(const km_named_grant *grant) {
    return grant->scope != KM_SCOPE_SELF && grant->scope != KM_SCOPE_ANYONE;
}

typedef struct {
    bool allowed;
    km_decision decision; // The pipeline's, on this grant alone.
    const char *obstacle; // NULL, or why every call is refused although the pipeline allows the grant.
} km_grant_answer;

// For a grant on keys, an empty `key` asks about any key at all. That errs towards "allowed" for a token whose denials
// cover very many of its own key patterns, and for one that has "aes.cbc" or "aes.nonce" on other keys than "encrypt".
km_grant_answer km_named_grant_ask(const km_named_grant *grant, km_actor actor, km_span key);
