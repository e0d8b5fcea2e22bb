#include "client/lib/blocking.h"

#include "common/base/fallible.h"

typedef struct {
    km_status status;
    km_secret *response;
} outcome;

static void keep_outcome(const km_completion *completion, const km_status *status, km_span response) {
    outcome *kept = completion->context;
    kept->status = status->code == KM_OK ? km_secret_try_copy(response, kept->response) : *status;
}

km_status km_blocking_call(km_channel *channel, km_submission submission, km_secret *response) {
    outcome kept = {.response = response};
    submission.completion = (km_completion){.done = keep_outcome, .context = &kept};
    km_waiter waiter;
    KM_TRY(km_channel_begin_calls(channel, &waiter));
    kept.status = km_channel_add_call(channel, &waiter, &submission);
    km_channel_await_calls(channel, &waiter);
    return kept.status;
}

typedef struct {
    const ProtobufCMessageDescriptor *type;
    km_span bytes;
    km_arena *arena;
    void *out;
} unpacking;

static KM_RESULT unpack(void *context) {
    const unpacking *job = context;
    return km_unpack(job->type, job->bytes, job->arena, job->out);
}

km_status km_blocking_rpc(km_channel *channel, km_submission submission, const void *request, km_arena *arena,
                          void *response) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_secret) answer = {0};
    if (request) {
        if (!km_buffer_try_reserve(&encoded, protobuf_c_message_get_packed_size(request)))
            return KM_OUT_OF_MEMORY;
        km_pack(request, &encoded);
    }
    submission.encoded = km_buffer_span(&encoded);
    KM_TRY(km_blocking_call(channel, submission, &answer));
    if (!response)
        return KM_SUCCESS;
    unpacking job = {km_methods[submission.method].response, km_secret_span(&answer), arena, response};
    return km_catch_panic(unpack, &job);
}
