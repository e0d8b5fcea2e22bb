#include "coordinator/control/access/handlers.h"

km_status km_handle_check_access(km_handler_context *context, const Pb__CheckAccessRequest *request,
                                 Pb__CheckAccessResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "not built yet");
}

km_status km_handle_list_own_grants(km_handler_context *context, const Pb__ListOwnGrantsRequest *request,
                                    Pb__ListOwnGrantsResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "not built yet");
}

km_status km_handle_check_policy(km_handler_context *context, const Pb__CheckPolicyRequest *request,
                                 Pb__CheckPolicyResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "not built yet");
}

km_status km_handle_list_key_rules(km_handler_context *context, const Pb__ListKeyRulesRequest *request,
                                   Pb__ListKeyRulesResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "not built yet");
}
