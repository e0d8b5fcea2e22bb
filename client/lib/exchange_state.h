// What exchange.c, which has the calls, shares with routes.c, which has the connections. One lock guards all of it, and
// every function here is called with that lock.
#pragma once

#include "client/lib/channel.h"
#include "common/base/limits.h"
#include "common/base/thread.h"
#include "common/net/nng/link.h"

typedef struct km_route km_route;

typedef struct km_pending km_pending;
struct km_pending {
    uint64_t id; // Its slot, and above that a count of the slot's attempts, so that a late result matches nothing.
    km_pending **list, *prev, *next; // Where it waits.
    km_pending *older, *newer;       // All calls share one timeout, so this is also the order of deadlines.
    km_route *route;                 // While it is sent.
    km_receiver receiver;
    km_method_id method;
    km_buffer request;
    uint8_t idempotency_id[KM_ID_BYTES];
    int64_t submitted_us, retry_us;
    uint32_t token_serial; // Of the token that it was last sent with.
    uint16_t refusals, losses;
    bool keeps_token;
    km_span response;
    km_status status; // Its last refusal, and in the end its outcome.
};

struct km_exchange {
    pthread_mutex_t lock, delivery_lock;
    pthread_cond_t has_calls, needs_token;
    pthread_t clock_thread;
    bool clock_started, clock_sleeps, stopped;
    int64_t timeout_us;

    km_secret token, namespace;
    uint32_t token_serial;
    bool token_can_change;

    km_pending **slots;
    size_t slot_count, call_count, call_bytes;
    km_pending *oldest, *spare;
    km_pending *queued, *resting, *without_token, *finished;

    km_dialers *dialers;
    km_route *routes;
    int64_t last_usable_us; // When a coordinator was last seen to take calls.
    km_buffer frame;
};

// ---- exchange.c
void km_pending_move(km_pending *call, km_pending **list);
// The call that a result on this route answers, or NULL.
km_pending *km_pending_find(const km_exchange *exchange, const km_route *route, uint64_t id);
void km_pending_next_attempt(km_pending *call);
// Its receiver runs in the next km_exchange_settle.
void km_pending_finish(km_exchange *exchange, km_pending *call);
// Retries or finishes a call whose status is a refusal.
void km_pending_refused(km_exchange *exchange, km_pending *call);
// Retries or finishes a call whose coordinator has gone or gone quiet.
void km_pending_lost(km_exchange *exchange, km_pending *call);
// Runs the receivers of finished calls, without the lock, and then sends what can go.
void km_exchange_settle(km_exchange *exchange);

// ---- routes.c. This one alone is called without the lock.
KM_RESULT km_routes_open(km_exchange *exchange, const km_exchange_config *config);
void km_routes_send(km_exchange *exchange);
// Pings and gives up on quiet coordinators. True while one is being waited for.
bool km_routes_watch(km_exchange *exchange, int64_t now_us);
// How many coordinators take calls.
size_t km_routes_usable(const km_exchange *exchange);
// Takes a call off the route that it was sent on.
void km_route_forget(km_pending *call);
// Why no coordinator takes calls.
KM_RESULT km_routes_failure(km_exchange *exchange);
