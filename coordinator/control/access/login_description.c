#include "coordinator/control/access/handlers.h"

km_status km_handle_describe_login(km_handler_context *context, const Pb__DescribeLoginRequest *request,
                                   Pb__DescribeLoginResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
