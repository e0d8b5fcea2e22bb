// DescribeLogin. Anyone may call it. It gives what a browser's address bar shows during the login, and no more.
#include "coordinator/control/login/admission.h"
#include "coordinator/control/login/handlers.h"
#include "store/issuers.h"

km_status km_handle_describe_login(km_handler_context *context, const Pb__DescribeLoginRequest *request,
                                   Pb__DescribeLoginResponse *response) {
    Pb__Role *role = NULL;
    KM_TRY(km_admission_read_role(context, request->role, &role));
    if (!role || !*role->issuer || role->n_service_accounts > 0)
        return km_fail(KM_NOT_FOUND, "no role '%.128s' has an issuer that people can log in at", request->role);

    km_stored_issuer stored;
    KM_TRY(km_store_read_issuer(context->store, role->issuer, context->arena, &stored));
    response->issuer_url = stored.issuer->url;
    response->issuer_ca_pem = stored.issuer->ca_pem;
    response->client_id = role->audience;
    response->scopes = role->scopes;
    response->n_scopes = role->n_scopes;
    return KM_SUCCESS;
}
