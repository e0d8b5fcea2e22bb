#include "coordinator/control/objects/handlers.h"

km_status km_handle_describe_object(km_handler_context *context, const Pb__DescribeObjectRequest *request, Pb__DescribeObjectResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_handle_update_object(km_handler_context *context, const Pb__UpdateObjectRequest *request, Pb__UpdateObjectResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_handle_set_object_state(km_handler_context *context, const Pb__SetObjectStateRequest *request, Pb__SetObjectStateResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_handle_destroy_object(km_handler_context *context, const Pb__DestroyObjectRequest *request, Pb__DestroyObjectResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
