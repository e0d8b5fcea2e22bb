#include "coordinator/control/keys/handlers.h"

km_status km_handle_get_jwks(km_handler_context *context, const Pb__GetJwksRequest *request,
                             Pb__GetJwksResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
