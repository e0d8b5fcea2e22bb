// DescribeLogin. Anyone may call it. It gives what a browser's address bar shows during the login, and no more.
#include "coordinator/control/login/admission.h"
#include "coordinator/control/login/handlers.h"

km_status km_admission_read_people_role(km_handler_context *context, const char *name, Pb__Role **role,
                                        km_stored_issuer *issuer) {
    KM_TRY(km_admission_read_role(context, name, role));
    if (!*role || !*(*role)->issuer || (*role)->n_service_accounts > 0)
        return km_fail(KM_NOT_FOUND, "no role '%.128s' has an issuer that people can log in at", name);
    return km_store_read_issuer(context->store, (*role)->issuer, context->arena, issuer);
}

km_status km_handle_describe_login(km_handler_context *context, const Pb__DescribeLoginRequest *request,
                                   Pb__DescribeLoginResponse *response) {
    Pb__Role *role = NULL;
    km_stored_issuer stored;
    KM_TRY(km_admission_read_people_role(context, request->role, &role, &stored));
    response->issuer_url = stored.issuer->url;
    response->issuer_ca_pem = stored.issuer->ca_pem;
    response->client_id = role->audience;
    response->scopes = role->scopes;
    response->n_scopes = role->n_scopes;
    return KM_SUCCESS;
}
