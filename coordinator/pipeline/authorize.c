#include "coordinator/pipeline/state.h"

static bool granted(const km_call *call, km_method_id grant) {
    const km_principal *principal = call->principal;
    km_method_scope scope = call->method->scope;
    if (scope == KM_SCOPE_SELF)
        return true;
    bool at_home =
        call->caller->asked_namespace.len == 0 || km_span_equal(call->caller->asked_namespace, principal->namespace);
    if (!at_home)
        return principal->grants.admin && principal->in_default_namespace;
    if (scope == KM_SCOPE_KEY)
        return km_grants_allow_key(&principal->grants, grant, call->key_name);
    return km_grants_allow(&principal->grants, grant) && (scope != KM_SCOPE_CLUSTER || principal->in_default_namespace);
}

// It runs before any key is looked for, so a denial cannot tell whether the key exists.
km_status km_authorize(const km_call *call, km_method_id grant) {
    if (granted(call, grant))
        return KM_SUCCESS;
    km_span namespace = km_caller_namespace(call->caller, call->principal);
    return km_fail(KM_DENIED, "permission denied: the token's policies do not grant '%s'%s in the namespace '%.*s'",
                   call->method->grant, call->method->scope == KM_SCOPE_KEY ? " on that key" : "", KM_SHOW(namespace));
}
