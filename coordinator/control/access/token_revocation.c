#include "coordinator/control/access/handlers.h"

km_status km_handle_revoke_tokens(km_handler_context *context, const Pb__RevokeTokensRequest *request,
                                  Pb__RevokeTokensResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
