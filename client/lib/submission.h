// A call as it is handed to a channel.
#pragma once

#include <keymill.h>

#include "common/protocol/data_message.h"

typedef struct km_completion km_completion;
struct km_completion {
    // Runs exactly once, on a thread of the library, and borrows the response. A channel runs one at a time.
    void (*done)(const km_completion *completion, const km_status *status, km_span response);
    void *context;
    km_callback *callback; // The application's own, for a call from km_submit.
};

typedef struct {
    km_method_id method;
    const km_data_request *data;   // The request of an operation, or NULL.
    km_span encoded;               // The request, if `data` is NULL.
    const uint8_t *idempotency_id; // For a change: KM_ID_BYTES bytes. NULL draws them at random.
    bool skips_token_wait;         // For the token keeper's own calls, which would otherwise wait for themselves.
    km_completion completion;
} km_submission;
