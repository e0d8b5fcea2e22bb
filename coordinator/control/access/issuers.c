#include "coordinator/control/access/handlers.h"

km_status km_handle_put_issuer(km_handler_context *context, const Pb__PutIssuerRequest *request,
                               Pb__PutIssuerResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}

km_status km_handle_list_issuers(km_handler_context *context, const Pb__ListIssuersRequest *request,
                                 Pb__ListIssuersResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}

km_status km_handle_delete_issuer(km_handler_context *context, const Pb__DeleteIssuerRequest *request,
                                  Pb__DeleteIssuerResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
