#include "coordinator/control/objects/handlers.h"

km_status km_handle_search_keys(km_handler_context *context, const Pb__SearchKeysRequest *request, Pb__SearchKeysResponse *response) {
(void)context; (void)request; (void)response;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
