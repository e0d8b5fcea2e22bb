#include "coordinator/control/objects/handlers.h"

km_status km_handle_export_object(km_handler_context *context, const Pb__ExportObjectRequest *request, Pb__ExportObjectResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
