// A channel's calls, from submission to completion: which list each is on, and whether a failed attempt is retried.
// It knows nothing of connections. The channel's lock guards all of it.
#pragma once

#include <pthread.h>

#include "client/lib/submission.h"
#include "client/lib/waiters.h"
#include "common/base/clock.h"

// How long a call waits for a coordinator, or for a refusal to pass, before it fails.
#define KM_CLIENT_RETRY_FOR_US (2500 * KM_US_PER_MS)

typedef struct km_pending_call km_pending_call;

typedef struct {
    km_pending_call *first;
    size_t count;
} km_pending_list;

struct km_pending_call {
    // The low bits are its slot. The high bits count the slot's attempts, so that a late result matches no call.
    uint64_t id;
    km_pending_list *list; // One of the table's, or that of the subchannel on which it is in flight.
    km_pending_call *prev, *next;
    km_pending_call *older, *newer; // All calls share one timeout, so this is also the order of their deadlines.

    km_completion completion;
    km_waiter *waiter; // NULL for an asynchronous call.
    km_method_id method;
    km_buffer bytes; // Its request, and in `finished` its response.
    uint8_t idempotency_id[KM_ID_BYTES], key_id[KM_ID_BYTES];

    int64_t submitted_us, retry_us;
    uint32_t token_serial; // Of the token that it was last sent with.
    uint16_t refusals, losses;
    bool has_key_id;
    bool skips_token_wait; // Also set once it has waited, since a call gets only one new token.

    km_status status; // Its last refusal, and in the end its outcome.
};

// Start with km_call_table_init.
typedef struct {
    int64_t timeout_us;
    km_secret token;
    uint32_t token_serial; // Counts the changes of token.
    bool token_can_change;
    pthread_cond_t needs_token; // Signalled when a call joins `awaiting_token`.

    // The slots own the calls' memory, which is reused and is freed only with the table.
    km_pending_call **slots;
    size_t slot_count;
    km_pending_call *spare;

    // These three cover the calls that have not finished.
    km_pending_call *oldest;
    size_t call_count, call_bytes;

    km_pending_list queued, backing_off, awaiting_token;
    km_pending_list finished; // Asynchronous calls whose completions have yet to run.

    km_waiters waiters; // One is marked for waking when its last call finishes.
} km_call_table;

KM_RESULT km_call_table_init(km_call_table *table, int64_t timeout_us, km_span token, bool token_can_change);
void km_call_table_free(km_call_table *table);
// Drops every call without completing it. It is for the child of a fork, where the calls are the parent's.
void km_call_table_forget_calls(km_call_table *table);

// Fails if the request is too large, or the limits on calls in flight leave no room for it. `waiter` may be NULL.
KM_RESULT km_call_table_add(km_call_table *table, const km_submission *submission, km_waiter *waiter);

// Gives the call the id of a new attempt, and moves it to a subchannel's list.
void km_call_table_start_attempt(km_call_table *table, km_pending_call *call, km_pending_list *in_flight);
// The call on that list whose present attempt has that id, or NULL.
km_pending_call *km_call_table_find(const km_call_table *table, const km_pending_list *in_flight, uint64_t id);
// Retries or finishes a call whose status is a refusal.
void km_call_table_refused(km_call_table *table, km_pending_call *call, size_t usable_coordinators);
// Retries or finishes a call whose coordinator has gone or has stopped answering. Unless it is KM_OK, `refusal` is what
// the coordinator said before it hung up.
void km_call_table_lost(km_call_table *table, km_pending_call *call, const km_status *refusal);
// Queues the calls whose backoff is over.
void km_call_table_retry_due(km_call_table *table, int64_t now_us);
// As km_channel_set_token.
KM_RESULT km_call_table_set_token(km_call_table *table, km_span token);

// Ends the call with its status as the outcome. A blocking call is completed at once; another moves to `finished`.
void km_call_table_finish(km_call_table *table, km_pending_call *call);
// The same with success. It borrows the response.
void km_call_table_succeed(km_call_table *table, km_pending_call *call, km_span response);
void km_call_table_fail_all(km_call_table *table, km_pending_list *list, const km_status *status);
// Hands over the finished calls, linked by `next`. The table leaves them alone until they are given back, so their
// completions can run without the lock.
km_pending_call *km_call_table_take_finished(km_call_table *table);
void km_call_table_give_back(km_call_table *table, km_pending_call *calls);
