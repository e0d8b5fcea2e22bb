// A call as it is handed to a channel.
#pragma once

#include <keymill.h>

#include "common/base/limits.h"
#include "common/protocol/data_message.h"

typedef struct km_completion km_completion;
struct km_completion {
    // Runs exactly once, and borrows the response. For km_channel_submit it runs on the channel's thread. For a
    // blocking call it runs on any thread, under the channel's lock, and so should do no more than copy the outcome.
    void (*done)(const km_completion *completion, const km_status *status, km_span response);
    void *context;
    km_callback *callback; // The application's own, for a call from km_submit.
};

typedef struct {
    km_method_id method;
    const km_data_request *data;   // The request of an operation, or NULL.
    km_span encoded;               // The request, if `data` is NULL.
    const uint8_t *idempotency_id; // For a change: KM_ID_BYTES bytes. NULL draws them at random.
    const uint8_t *key_id;         // The KM_ID_BYTES bytes of the id that its key must have, or NULL.
    bool skips_token_wait;         // For the token keeper's own calls, which would otherwise wait for themselves.
    km_completion completion;
} km_submission;

// The bytes come from the kernel, so a process and its forked child never draw the same.
KM_RESULT km_idempotency_id_draw(uint8_t out[KM_ID_BYTES]);
