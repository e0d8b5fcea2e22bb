#include "coordinator/control/access/handlers.h"

km_status km_handle_create_role_secret(km_handler_context *context, const Pb__CreateRoleSecretRequest *request,
                                       Pb__CreateRoleSecretResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}

km_status km_handle_list_role_secrets(km_handler_context *context, const Pb__ListRoleSecretsRequest *request,
                                      Pb__ListRoleSecretsResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}

km_status km_handle_revoke_role_secret(km_handler_context *context, const Pb__RevokeRoleSecretRequest *request,
                                       Pb__RevokeRoleSecretResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
