#include "coordinator/control/login/admission.h"

#include "common/base/limits.h"
#include "common/base/name.h"
#include "store/documents.h"

km_status km_admission_read_role(km_handler_context *context, const char *name, Pb__Role **out) {
    KM_TRY(km_name_check(km_span_of(name), "role"));
    *out = NULL;
    km_status status =
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, name, context->arena, out);
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

km_status km_admission_check_retry_is_prompt(const km_handler_context *context, const Pb__Token *issued) {
    const int seconds = KM_MAX_TIMEOUT_MS / 1000;
    if (context->start_time > issued->create_time + seconds)
        return km_fail(KM_UNAUTHENTICATED,
                       "the login's code or secret is used up, so it could be retried only for %d s; log in again",
                       seconds);
    return KM_SUCCESS;
}
