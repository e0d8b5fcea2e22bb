// A client's channel to a cluster, in gRPC's sense: it queues calls, spreads them over the coordinators, retries them
// and enforces their deadline. Any thread may use it. channel.c describes its threads and locks.
#pragma once

#include "client/lib/submission.h"
#include "common/net/tls/tls.h"

typedef struct km_channel km_channel;

typedef struct {
    const char *const *urls; // Ends with NULL.
    km_tls *tls;             // Borrowed until km_channel_free.
    const char *server_name;
    km_span token, namespace;
    bool token_can_change; // Calls without a good token wait for km_channel_set_token.
    uint32_t timeout_ms;
} km_channel_config;

KM_RESULT km_channel_open(const km_channel_config *config, km_channel **out);
// Copies the request. The completion runs unless this fails, and may do so before this returns.
KM_RESULT km_channel_submit(km_channel *channel, const km_submission *submission);
// Between these two, this thread's submissions are queued without being sent, so that they can share frames.
void km_channel_begin_batch(km_channel *channel);
void km_channel_end_batch(km_channel *channel);
// Fails inside a completion, where waiting for a response would never end.
KM_RESULT km_channel_may_block(void);

// Waits until a call needs a new token, or until that km_now_us time. Returns false once the channel is stopped.
bool km_channel_await_token_need(km_channel *channel, int64_t until_us);
// The calls that wait for a token are sent again if this is a new one. Otherwise they fail with their last refusal.
void km_channel_set_token(km_channel *channel, km_span token);
// The calls that wait for a token fail with this status.
void km_channel_fail_token(km_channel *channel, const km_status *status);

// Ends every call with KM_CANCELLED, and refuses new ones. Other threads may still use the channel afterwards.
void km_channel_stop(km_channel *channel);
// Stops the channel first if need be. No other thread may still use it, apart from the channel's own.
void km_channel_free(km_channel **channel);
