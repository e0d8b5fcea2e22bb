// A client's channel to a cluster, in gRPC's sense: it queues calls, spreads them over the coordinators, retries them
// and enforces their deadline. Any thread may use it, and so may the child of a fork. channel_state.h describes its
// threads and its lock.
#pragma once

#include "client/lib/call_table.h"
#include "common/net/tls/tls.h"

typedef struct km_channel km_channel;

typedef struct {
    const char *address; // URLs, separated by commas.
    km_tls_config tls;   // Used if any of them needs it.
    const char *server_name;
    km_span token, namespace;
    bool token_can_change; // Calls without a good token wait for km_channel_set_token.
    uint32_t timeout_ms;

    // If set, it runs on a thread of the channel until km_channel_await_token_need returns false. In the child of a
    // fork it starts again.
    void (*keep_token)(km_channel *channel, void *context);
    void *keeper_context;
} km_channel_config;

KM_RESULT km_channel_open(const km_channel_config *config, km_channel **out);
// Ends every call with KM_CANCELLED first. No other thread may still use the channel, apart from its own.
void km_channel_free(km_channel **channel);

// An asynchronous call. It copies the request. The completion runs unless this fails, and may do so before it returns.
KM_RESULT km_channel_submit(km_channel *channel, const km_submission *submission);

// Blocking calls take three steps. Once the first has succeeded, the channel is locked, and the last must follow.
// The first fails inside an asynchronous call's completion, where waiting could last for ever.
KM_RESULT km_channel_begin_calls(km_channel *channel, km_waiter *waiter);
// It copies the request. The completion runs unless this fails.
KM_RESULT km_channel_add_call(km_channel *channel, km_waiter *waiter, const km_submission *submission);
// Sends the calls together, and returns when all their completions have run.
void km_channel_await_calls(km_channel *channel, km_waiter *waiter);

// Waits until a call needs a new token, or until that km_now_us time. Returns false once the channel is closing.
bool km_channel_await_token_need(km_channel *channel, int64_t until_us);
// The calls that wait for a token are sent again if this is a new one. Otherwise they fail with their last refusal.
KM_RESULT km_channel_set_token(km_channel *channel, km_span token);
// The token that calls now carry, which may be from a login.
KM_RESULT km_channel_copy_token(km_channel *channel, km_secret *out);
// The calls that wait for a token fail with this status.
void km_channel_fail_token(km_channel *channel, const km_status *status);
