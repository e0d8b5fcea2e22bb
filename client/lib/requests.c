// km_submit and km_run: operations on data, with every parameter.
#include <stdlib.h>

#include "client/lib/blocking.h"
#include "client/lib/client.h"
#include "common/crypto/key_type.h"

// km_run sends this much at a time, so that any number of requests stays within the limits on calls in flight.
enum { RUN_CALLS = 4096 };
#define RUN_BYTES KM_MIB(16)

typedef struct {
    km_countdown *countdown;
    km_reply *reply;
} run_slot;

static void call_back(const km_completion *completion, const km_status *status, km_span response) {
    km_data_response fields = {0};
    km_reply reply = {.status = status->code == KM_OK ? km_data_response_decode(response, &fields) : *status};
    if (reply.status.code == KM_OK) {
        reply.output = (km_secret){(uint8_t *)fields.output.data, fields.output.len};
        reply.extra = (km_secret){(uint8_t *)fields.extra.data, fields.extra.len};
        reply.key_version = fields.key_version;
        reply.valid = fields.valid;
    }
    completion->callback(completion->context, &reply);
}

km_status km_submit(km_client *client, const km_request *request, km_callback *callback, void *context) {
    const km_method *method = km_method_by_id(request->op);
    if (!method || method->kind != KM_KIND_DATA)
        return km_fail(KM_INVALID, "the request's op is not one of km_op");
    for (size_t i = 0; i < KM_COUNT(request->reserved); i++)
        if (request->reserved[i])
            return km_fail(KM_INVALID, "the request was not zeroed, or is of a later libkeymill");

    const km_hash_type *hash = NULL;
    if (request->hash)
        KM_TRY(km_hash_type_find(km_span_of(request->hash), &hash));
    km_data_request data = {.key = km_span_of(request->key),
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
                            .wrapped_only = request->wrapped_only};
    km_submission call = {.method = method->id,
                          .data = &data,
                          .completion = {.done = call_back, .context = context, .callback = callback}};
    return km_channel_submit(client->channel, &call);
}

static void keep_reply(void *context, const km_reply *reply) {
    run_slot *slot = context;
    *slot->reply = *reply;
    if (reply->status.code == KM_OK) {
        slot->reply->output = km_secret_copy(km_secret_span(&reply->output));
        slot->reply->extra = reply->extra.len > 0 ? km_secret_copy(km_secret_span(&reply->extra)) : (km_secret){0};
    }
    km_countdown_tick(slot->countdown);
}

// Returns how many of the requests it ran.
static size_t run_some(km_client *client, const km_request *requests, size_t count, km_reply *replies) {
    km_countdown countdown = KM_COUNTDOWN_INIT;
    run_slot *slots = km_alloc(count, sizeof *slots);
    size_t taken = 0;
    long submitted = 0;

    km_channel_begin_batch(client->channel);
    for (size_t bytes = 0; taken < count && bytes < RUN_BYTES; taken++) {
        bytes += requests[taken].input.len + requests[taken].associated_data.len;
        slots[taken] = (run_slot){.countdown = &countdown, .reply = &replies[taken]};
        km_status status = km_submit(client, &requests[taken], keep_reply, &slots[taken]);
        if (status.code == KM_OK)
            submitted++;
        else
            replies[taken] = (km_reply){.status = status};
    }
    km_channel_end_batch(client->channel);

    km_countdown_wait(&countdown, submitted);
    free(slots);
    return taken;
}

km_status km_run(km_client *client, const km_request *requests, size_t count, km_reply *replies) {
    km_status allowed = km_channel_may_block();
    if (allowed.code == KM_OK) {
        for (size_t done = 0; done < count;)
            done += run_some(client, requests + done, KM_MIN(count - done, RUN_CALLS), replies + done);
    } else {
        for (size_t i = 0; i < count; i++)
            replies[i] = (km_reply){.status = allowed};
    }
    for (size_t i = 0; i < count; i++)
        KM_TRY(replies[i].status);
    return KM_SUCCESS;
}

void km_reply_free(km_reply *reply) {
    km_secret_free(&reply->output);
    km_secret_free(&reply->extra);
}
