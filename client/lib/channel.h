// The life of a client's calls: queueing, retries and deadlines. Any thread may submit. Receivers run one at a time,
// on the library's threads, with no lock of the exchange held.
#pragma once

#include <keymill.h>

#include "common/net/tls/tls.h"
#include "common/protocol/data_message.h"

typedef struct km_exchange km_exchange;

typedef struct {
    const char *const *urls; // Ends with NULL.
    km_tls *tls;             // Borrowed.
    const char *server_name;
    km_span token, namespace;
    bool token_can_change; // Calls without a good token wait for km_exchange_set_token.
    uint32_t timeout_ms;
} km_exchange_config;

typedef struct km_receiver km_receiver;
struct km_receiver {
    // Runs exactly once. The response is borrowed.
    void (*done)(const km_receiver *receiver, const km_status *status, km_span response);
    void *context;
    km_callback *callback;
};

typedef struct {
    km_method_id method;
    const km_data_request *data;   // Either this,
    km_span encoded;               // or this.
    const uint8_t *idempotency_id; // For a change: KM_ID_BYTES bytes. NULL draws them.
    bool keeps_token;              // It is made on the token's behalf, and so must not wait for a new one.
    km_receiver receiver;
} km_submission;

KM_RESULT km_exchange_open(const km_exchange_config *config, km_exchange **out);
// The receiver runs unless this fails.
KM_RESULT km_exchange_submit(km_exchange *exchange, const km_submission *submission);
// What this thread submits between these two leaves together.
void km_exchange_gather(km_exchange *exchange);
void km_exchange_release(km_exchange *exchange);
// Fails inside a receiver, where waiting for a reply would never end.
KM_RESULT km_exchange_may_block(void);

// Waits until a call needs a new token, or until that km_now_us time. False once the exchange is stopped.
bool km_exchange_await_token_need(km_exchange *exchange, int64_t until_us);
// The calls that wait go again if the token is a new one, and otherwise fail as they did.
void km_exchange_set_token(km_exchange *exchange, km_span token);
// The calls that wait fail with this.
void km_exchange_fail_token(km_exchange *exchange, const km_status *status);

// Ends every call with KM_CANCELLED, and takes no more.
void km_exchange_stop(km_exchange *exchange);
void km_exchange_free(km_exchange **exchange);
