// keymill.v1's unary methods. The request's bytes go to the pipeline as they came, and so do the response's back.
#include <stdlib.h>

#include "common/base/limits.h"
#include "coordinator/fronts/grpc/services.h"

typedef struct {
    km_call call;
    km_grpc_call *grpc;
} unary_call;

km_status km_grpc_read_caller(const km_grpc_request *request, km_caller **caller) {
    km_span token = {0};
    KM_TRY(
        km_service_bearer_token(request->metadata[KM_METADATA_AUTHORIZATION], "the metadata 'authorization'", &token));
    km_caller_update(caller, &(km_credentials){.token = token,
                                               .namespace = request->metadata[KM_METADATA_NAMESPACE],
                                               .address = request->address,
                                               .identity = request->identity});
    return KM_SUCCESS;
}

static void done(km_call *call, const km_status *status, km_span response) {
    unary_call *unary = KM_CONTAINER(call, unary_call, call);
    km_grpc_call_answer(unary->grpc, status, response);
    free(unary);
}

static void started(km_grpc_call *grpc, const km_grpc_request *request) {
    km_caller *caller = *request->connection_state;
    km_status status = km_grpc_read_caller(request, &caller);
    *request->connection_state = caller;
    if (status.code != KM_OK) {
        km_grpc_call_finish(grpc, &status);
        return;
    }
    unary_call *unary = KM_NEW(unary_call);
    unary->grpc = grpc;
    unary->call = (km_call){.method = km_service_method(request->path),
                            .caller = caller,
                            .request = request->message,
                            .idempotency_id = request->metadata[KM_METADATA_IDEMPOTENCY_ID],
                            .timeout_ms = KM_MIN(km_grpc_call_timeout_ms(grpc), (uint32_t)KM_MAX_TIMEOUT_MS),
                            .done = done};
    km_grpc_call_keep(grpc); // The pipeline bounds how many calls it holds, and for how long.
    const km_grpc_services *services = request->context;
    km_grpc_call_set_state(grpc, unary);
    km_submitter_submit(services->submitter, &unary->call);
}

static void cancelled(void *state) {
    unary_call *unary = state;
    km_submitter_cancel(&unary->call);
}

const km_grpc_handler km_grpc_unary = {
    .max_message_bytes = KM_MAX_FRAME_BYTES, .started = started, .cancelled = cancelled};
