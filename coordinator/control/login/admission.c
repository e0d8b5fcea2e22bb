#include "coordinator/control/login/admission.h"

#include "common/base/name.h"
#include "store/documents.h"

km_status km_admission_read_role(km_handler_context *context, const char *name, Pb__Role **out) {
    KM_TRY(km_name_check(km_span_of(name), "role"));
    *out = NULL;
    km_status status =
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, name, context->arena, out);
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}
