// Any method of keymill.v1: with protobuf-c messages, with encoded ones, or with JSON.
#include "client/lib/blocking.h"
#include "client/lib/client.h"
#include "client/lib/rpc.h"
#include "common/base/fallible.h"
#include "common/formats/message_json.h"

static KM_RESULT find_method(const char *name, const km_method **out) {
    *out = km_method_by_name(km_span_of(name));
    if (!*out)
        return km_fail(KM_UNSUPPORTED, "keymill.v1 has no method '%.*s'; names are as in 'CreateKey'",
                       KM_SHOW(km_span_of(name)));
    return KM_SUCCESS;
}

km_status km_rpc(km_client *client, km_method_id method, const void *request, km_arena *arena, void *response) {
    return km_blocking_rpc(client->channel, (km_submission){.method = method}, request, arena, response);
}

km_status km_rpc_with_id(km_client *client, km_method_id method, const uint8_t idempotency_id[KM_ID_BYTES],
                         const void *request, km_arena *arena, void *response) {
    const km_submission submission = {.method = method, .idempotency_id = idempotency_id};
    return km_blocking_rpc(client->channel, submission, request, arena, response);
}

bool km_rpc_refused_new_field(const km_status *status) {
    return status->code == KM_INVALID && strstr(status->message, " has no field ");
}

km_status km_rpc_omitting_versions(km_client *client, km_method_id method, const void *request,
                                   protobuf_c_boolean *omit_versions, km_arena *arena, void *response) {
    uint8_t idempotency_id[KM_ID_BYTES];
    KM_TRY(km_idempotency_id_draw(idempotency_id));
    *omit_versions = true;
    km_status status = km_rpc_with_id(client, method, idempotency_id, request, arena, response);
    if (!km_rpc_refused_new_field(&status))
        return status;

    // A coordinator of release 1.0.0 refuses the field. The id stays, since a newer one may have made the change first.
    *omit_versions = false;
    return km_rpc_with_id(client, method, idempotency_id, request, arena, response);
}

km_status km_invoke(km_client *client, const char *method, km_span request, km_secret *response) {
    const km_method *found = NULL;
    KM_TRY(find_method(method, &found));
    return km_blocking_call(client->channel, (km_submission){.method = found->id, .encoded = request}, response);
}

// All the memory of the two conversions is in here, as km_catch_panic requires.
typedef struct {
    const km_method *method;
    km_span request_json;
    km_arena arena;
    km_buffer request, response_json;
    km_secret response;
} json_call;

static void json_call_free(json_call *call) {
    km_arena_free(&call->arena);
    km_buffer_free(&call->request);
    km_buffer_free(&call->response_json);
    km_secret_free(&call->response);
}

static KM_RESULT encode_request(void *context) {
    json_call *call = context;
    return km_message_from_json_in(&call->arena, call->method->request, call->request_json, &call->request);
}

static KM_RESULT print_response(void *context) {
    json_call *call = context;
    void *message = NULL;
    KM_TRY(km_unpack(call->method->response, km_secret_span(&call->response), &call->arena, &message));
    km_message_to_json(message, &call->response_json);
    return KM_SUCCESS;
}

km_status km_invoke_json(km_client *client, const char *method, const char *request, km_secret *response) {
    KM_AUTO(json_call) call = {.request_json = km_span_of(request ? request : "{}")};
    KM_TRY(find_method(method, &call.method));
    KM_TRY(km_catch_panic(encode_request, &call));
    KM_TRY(km_invoke(client, method, km_buffer_span(&call.request), &call.response));
    KM_TRY(km_catch_panic(print_response, &call));
    return km_secret_try_copy(km_buffer_span(&call.response_json), response);
}
