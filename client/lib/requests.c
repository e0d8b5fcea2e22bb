// km_submit and km_run: operations on data, with every parameter.
#include "client/lib/client.h"
#include "common/base/fallible.h"
#include "common/crypto/key_type.h"

// km_run sends this much at a time, so that any number of requests stays within the limits on calls in flight.
enum { RUN_CALLS = 4096 };
#define RUN_BYTES KM_MIB(16)

// Programs that were built against release 1.0.0 pass arrays of requests that end with 32 reserved bytes.
_Static_assert(sizeof(km_request) - offsetof(km_request, reserved) == 32, "km_request must keep its size");

// The reply borrows from the response.
static void decode_reply(const km_status *status, km_span response, km_reply *reply) {
    km_data_response fields = {0};
    *reply = (km_reply){.status = status->code == KM_OK ? km_data_response_decode(response, &fields) : *status};
    if (reply->status.code != KM_OK)
        return;
    reply->output = (km_secret){(uint8_t *)fields.output.data, fields.output.len};
    reply->extra = (km_secret){(uint8_t *)fields.extra.data, fields.extra.len};
    reply->key_version = fields.key_version;
    reply->valid = fields.valid;
}

static KM_RESULT translate(const km_request *request, km_data_request *out) {
    const km_method *method = km_method_by_id(request->op);
    if (!method || method->kind != KM_KIND_DATA || km_operation_is_on_objects(&method->operation))
        return km_fail(KM_INVALID, "the request's op is not one of km_op");
    static const km_request zeroed;
    if (request->reserved[0] ||
        memcmp(request->reserved_bytes, zeroed.reserved_bytes, sizeof zeroed.reserved_bytes) != 0)
        return km_fail(KM_INVALID, "the request was not zeroed, or is of a later libkeymill");

    const km_hash_type *hash = NULL;
    if (request->hash)
        KM_TRY(km_hash_type_find(km_span_of(request->hash), &hash));
    *out = (km_data_request){.key = km_span_of(request->key),
                             .input = request->input,
                             .associated_data = request->associated_data,
                             .context = request->context,
                             .signature = request->signature,
                             .key_version = request->key_version,
                             .hash = hash ? hash->id : 0,
                             .padding = request->padding,
                             .salt = request->salt,
                             .salt_bytes = request->salt_bytes,
                             .encoding = request->fixed_width,
                             .size_bytes = request->size_bytes,
                             .prehashed = request->prehashed,
                             .wrapped_only = request->wrapped_only,
                             .signature_context = request->signature_context,
                             .external_mu = request->external_mu,
                             .raw = request->raw};
    return KM_SUCCESS;
}

static void call_back(const km_completion *completion, const km_status *status, km_span response) {
    km_reply reply;
    decode_reply(status, response, &reply);
    completion->callback(completion->context, &reply);
}

km_status km_submit(km_client *client, const km_request *request, km_callback *callback, void *context) {
    km_data_request data;
    KM_TRY(translate(request, &data));
    km_submission call = {.method = (km_method_id)request->op,
                          .data = &data,
                          .completion = {.done = call_back, .context = context, .callback = callback}};
    return km_channel_submit(client->channel, &call);
}

static KM_RESULT copy_outputs(km_reply *reply) {
    km_span output = km_secret_span(&reply->output), extra = km_secret_span(&reply->extra);
    reply->output = reply->extra = (km_secret){0};
    KM_TRY(km_secret_try_copy(output, &reply->output));
    return extra.len > 0 ? km_secret_try_copy(extra, &reply->extra) : KM_SUCCESS;
}

static void keep_reply(const km_completion *completion, const km_status *status, km_span response) {
    km_reply *reply = completion->context;
    decode_reply(status, response, reply);
    if (reply->status.code != KM_OK)
        return;
    km_status copied = copy_outputs(reply);
    if (copied.code != KM_OK) {
        km_reply_free(reply);
        *reply = (km_reply){.status = copied};
    }
}

static KM_RESULT add_call(km_channel *channel, km_waiter *waiter, const km_request *request, km_reply *reply) {
    km_data_request data;
    KM_TRY(translate(request, &data));
    km_submission call = {
        .method = (km_method_id)request->op, .data = &data, .completion = {.done = keep_reply, .context = reply}};
    return km_channel_add_call(channel, waiter, &call);
}

// Returns how many of the requests have got their replies.
static size_t run_some(km_channel *channel, const km_request *requests, size_t count, km_reply *replies) {
    km_waiter waiter;
    km_status status = km_channel_begin_calls(channel, &waiter);
    if (status.code != KM_OK) {
        replies[0] = (km_reply){.status = status};
        return 1;
    }

    size_t taken = 0;
    for (size_t bytes = 0; taken < count && bytes < RUN_BYTES; taken++) {
        bytes += requests[taken].input.len + requests[taken].associated_data.len;
        status = add_call(channel, &waiter, &requests[taken], &replies[taken]);
        if (status.code != KM_OK)
            replies[taken] = (km_reply){.status = status};
    }
    km_channel_await_calls(channel, &waiter);
    return taken;
}

km_status km_run(km_client *client, const km_request *requests, size_t count, km_reply *replies) {
    for (size_t done = 0; done < count;)
        done += run_some(client->channel, requests + done, KM_MIN(count - done, RUN_CALLS), replies + done);
    for (size_t i = 0; i < count; i++)
        KM_TRY(replies[i].status);
    return KM_SUCCESS;
}

void km_reply_free(km_reply *reply) {
    km_secret_free(&reply->output);
    km_secret_free(&reply->extra);
}
