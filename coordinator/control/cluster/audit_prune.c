#include "coordinator/control/cluster/handlers.h"

km_status km_handle_prune_audit(km_handler_context *context, const Pb__PruneAuditRequest *request,
                                Pb__PruneAuditResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
