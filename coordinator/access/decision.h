// The check that every call passes. The pipeline enforces its answer, and CheckAccess and ListOwnGrants report it.
#pragma once

#include "common/base/limits.h"
#include "coordinator/access/grants.h"

// A token, and where it acts.
typedef struct {
    const km_grants *grants;
    bool of_default_namespace; // The token belongs to the default namespace.
    bool in_own_namespace;     // The call acts in the token's namespace.
} km_actor;

typedef enum {
    KM_DECISION_ALLOWED,
    KM_DECISION_OTHER_NAMESPACE, // The token may not enter the call's namespace.
    KM_DECISION_CLUSTER_WIDE,    // The method needs a token of the default namespace.
    KM_DECISION_POLICIES,        // A rule denies it, or none grants it.
} km_decision;

// `key` counts only with KM_SCOPE_KEY. It is inline because operations on data pass it.
static inline km_decision km_decide(km_actor actor, km_method_id grant, km_method_scope scope, km_span key) {
    if (scope == KM_SCOPE_SELF || scope == KM_SCOPE_ANYONE)
        return KM_DECISION_ALLOWED;
    // Only an administrator of the default namespace may act in another namespace than the token's own. Its denials
    // hold there too.
    if (!actor.in_own_namespace && !(actor.grants->admin && actor.of_default_namespace))
        return KM_DECISION_OTHER_NAMESPACE;
    if (scope == KM_SCOPE_CLUSTER && !actor.of_default_namespace)
        return KM_DECISION_CLUSTER_WIDE;

    bool allowed =
        scope == KM_SCOPE_KEY ? km_grants_allow_key(actor.grants, grant, key) : km_grants_allow(actor.grants, grant);
    return allowed ? KM_DECISION_ALLOWED : KM_DECISION_POLICIES;
}

static inline km_actor km_actor_of(const km_grants *grants, const char *token_namespace, const char *call_namespace) {
    return (km_actor){.grants = grants,
                      .of_default_namespace = strcmp(token_namespace, KM_DEFAULT_NAMESPACE) == 0,
                      .in_own_namespace = strcmp(token_namespace, call_namespace) == 0};
}
