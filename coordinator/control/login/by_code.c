#include "coordinator/control/login/handlers.h"

km_status km_handle_get_authorization_url(km_handler_context *context, const Pb__GetAuthorizationUrlRequest *request,
                                          Pb__GetAuthorizationUrlResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "not built yet");
}

km_status km_handle_login_with_code(km_handler_context *context, const Pb__LoginWithCodeRequest *request,
                                    Pb__LoginWithCodeResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "not built yet");
}
