// A login with the connection's client certificate, which TLS has verified.
#include "coordinator/control/access/principals.h"
#include "coordinator/control/login/admission.h"
#include "store/documents.h"

static bool admits(km_handler_context *context, Pb__Role *role, km_admission *admission) {
    for (km_span names = km_span_of(context->identity); names.len > 0;) {
        km_span name = km_span_split(&names, ' ');
        if (km_role_admits_certificate_name(role, name)) {
            admission->role = role;
            admission->principal = km_principal_of_certificate(name, context->arena);
            return true;
        }
    }
    return false;
}

static KM_RESULT find_role(km_handler_context *context, km_admission *admission) {
    Pb__Role **roles = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_roles(context->store, context->namespace, context->arena, &roles, &count));
    for (size_t i = 0; i < count; i++)
        if (admits(context, roles[i], admission))
            return KM_SUCCESS;
    return km_fail(KM_DENIED, "permission denied: no role admits '%.128s'", context->identity);
}

km_status km_admit_certificate(km_handler_context *context, km_admission *admission) {
    if (!*context->identity)
        return km_fail(KM_UNAUTHENTICATED,
                       "a login needs a service-account token, or a client certificate with a SPIFFE id or DNS name "
                       "from the coordinator's --client-ca that has not expired, or an issuer's JWT, or an AppRole's "
                       "role id and secret id");
    // The second check reads only the role that the first one found.
    const char *name = admission->role ? admission->role->name : admission->request->role;
    if (!*name)
        return find_role(context, admission);

    Pb__Role *role = NULL;
    KM_TRY(km_admission_read_role(context, name, &role));
    return role && admits(context, role, admission) ? KM_SUCCESS : km_not_admitted(name, km_span_of(context->identity));
}
