#include "coordinator/pipeline/authorize.h"

#include "common/base/name.h"
#include "common/formats/wire.h"
#include "coordinator/call/caller.h"

// The handler decodes the request strictly, which refuses a second field 1: it acts on the name that is read here.
km_status km_call_read_key_name(km_call *call) {
    km_span rest = call->request, name = {0};
    for (km_field field; km_wire_take(&rest, &field);)
        if (field.number == KM_REQUEST_KEY)
            name = field.bytes;
    KM_TRY(km_name_check(name, "key"));
    call->key_name = name;
    return KM_SUCCESS;
}

static bool granted(const km_call *call, km_method_id grant) {
    const km_principal *principal = call->principal;
    km_method_scope scope = call->method->scope;
    if (scope == KM_SCOPE_SELF)
        return true;

    // Only an administrator of the default namespace may act in another namespace than the token's own. Its denials
    // hold there too.
    bool in_own_namespace =
        call->caller->asked_namespace.len == 0 || km_span_equal(call->caller->asked_namespace, principal->namespace);
    if (!in_own_namespace && !(principal->grants.admin && principal->in_default_namespace))
        return false;

    if (scope == KM_SCOPE_KEY)
        return km_grants_allow_key(&principal->grants, grant, call->key_name);
    if (scope == KM_SCOPE_CLUSTER && !principal->in_default_namespace)
        return false;
    return km_grants_allow(&principal->grants, grant);
}

km_status km_authorize(const km_call *call, km_method_id grant) {
    if (granted(call, grant))
        return KM_SUCCESS;
    km_span namespace = km_caller_namespace(call->caller, call->principal);
    bool denied = km_grants_deny(&call->principal->grants, grant, call->key_name);
    bool on_top = grant == KM_AES_CBC || grant == KM_AES_NONCE;
    return km_fail(KM_DENIED, "permission denied: the token's policies %s '%s'%s in the namespace '%.*s'",
                   denied ? "deny" : "do not grant", on_top ? km_extra_grants[grant] : call->method->grant,
                   call->method->scope == KM_SCOPE_KEY ? " on that key" : "", KM_SHOW(namespace));
}
