#include "coordinator/pipeline/authorize.h"

#include "common/base/name.h"
#include "common/formats/wire.h"
#include "coordinator/access/decision.h"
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

km_status km_authorize(const km_call *call, km_method_id grant) {
    const km_principal *principal = call->principal;
    km_span asked = call->caller->asked_namespace;
    km_actor actor = {.grants = &principal->grants,
                      .of_default_namespace = principal->in_default_namespace,
                      .in_own_namespace = asked.len == 0 || km_span_equal(asked, principal->namespace)};
    if (km_decide(actor, grant, call->method->scope, call->key_name) == KM_DECISION_ALLOWED)
        return KM_SUCCESS;

    km_span namespace = km_caller_namespace(call->caller, principal);
    bool denied = km_grants_deny(&principal->grants, grant, call->key_name);
    bool on_top = grant == KM_AES_CBC || grant == KM_AES_NONCE;
    return km_fail(KM_DENIED, "permission denied: the token's policies %s '%s'%s in the namespace '%.*s'",
                   denied ? "deny" : "do not grant", on_top ? km_extra_grants[grant] : call->method->grant,
                   call->method->scope == KM_SCOPE_KEY ? " on that key" : "", KM_SHOW(namespace));
}
