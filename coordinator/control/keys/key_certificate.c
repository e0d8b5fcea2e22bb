#include "coordinator/control/keys/handlers.h"

km_status km_handle_create_csr(km_handler_context *context, const Pb__CreateCsrRequest *request,
                               Pb__CreateCsrResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}

km_status km_handle_set_certificate_chain(km_handler_context *context, const Pb__SetCertificateChainRequest *request,
                                          Pb__SetCertificateChainResponse *response) {
    (void)context, (void)request, (void)response;
    return km_fail(KM_UNSUPPORTED, "NOT BUILT YET");
}
