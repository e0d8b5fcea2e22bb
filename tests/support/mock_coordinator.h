// A stand-in for a coordinator's nng front, whose behaviour a test sets. It answers an operation on data with its
// input, and any other method with an empty response. Calls on the key "slow" are never answered.
#pragma once

#include <stdatomic.h>

#include "common/base/limits.h"
#include "common/net/nng/link.h"

typedef struct {
    char url[64];
    km_listener *listener;

    // Set by the test, at any time.
    atomic_bool frozen;   // It answers nothing, pings included.
    atomic_bool draining; // It says so in each reply.
    atomic_bool full;     // It refuses a connection's first frame of calls, and hangs up.
    atomic_int refusal;   // A km_code for the next `refusals` calls.
    atomic_int refusals;
    _Atomic(const char *) token; // The only one it takes, and what Login gives. NULL takes any.
    atomic_uint token_ttl_seconds;

    // What it has seen.
    atomic_uint peers, last_peer, frames_with_calls, calls, pings, logins, renewals;
    atomic_uint connections;      // In all.
    atomic_uint acknowledgements; // Frames with neither a call nor a ping.
    _Atomic uint64_t replies_seen;
    _Atomic uint64_t idempotency_id; // The start of the last one.
} mock_coordinator;

// Starts it on a free loopback port, or on the one that it had.
void mock_coordinator_start(mock_coordinator *mock);
void mock_coordinator_stop(mock_coordinator *mock);
