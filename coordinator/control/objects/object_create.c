#include "coordinator/control/objects/handlers.h"

km_status km_handle_create_object(km_handler_context *context, const Pb__CreateObjectRequest *request, Pb__CreateObjectResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
