// One connection to the Transit front, the HTTP request that it has open, and the reply in Vault's JSON.
//
// A request runs as a sequence of steps, under the rules in sequence.h. Replying ends the sequence, and a step's
// failure becomes an error reply.
#pragma once

#include "common/net/http/http_server.h"
#include "coordinator/fronts/sequence.h"
#include "coordinator/fronts/transit/fields.h"

// What the connections of one thread share.
typedef struct {
    km_sequence_context sequences;
    const char *const *mounts; // The paths that the Transit engine answers under. Ends with NULL.
    km_buffer reply;           // A reply is written and sent within one step.
    uint8_t request_id[16];    // Starts at random, and counts up.
} km_transit;

typedef struct km_exchange km_exchange;
// A km_sequence_step that is given the exchange.
typedef KM_RESULT km_transit_step(km_exchange *exchange, const km_status *outcome, const void *response);

enum { KM_ROUTE_MAX_PARTS = 3 };

struct km_exchange {
    km_transit *transit;
    km_http_connection *connection; // NULL once it has closed.
    km_sequence sequence;

    const km_http_request *request; // NULL between requests. Not to be read once the connection has closed.
    km_fields fields;
    const char *parts[KM_ROUTE_MAX_PARTS]; // What the route's wildcards matched; "" for the rest.
    const char *mount_type;
    const char *warning;
    void *work; // The route's own state.
    km_transit_step *next;
};

// km_sequence_charge_arena, then km_sequence_call. A change gets the request's Keymill-Idempotency-Id header as its
// idempotency id.
KM_RESULT km_exchange_call(km_exchange *exchange, km_method_id method, const void *request, km_transit_step *next);
KM_RESULT km_exchange_call_batch(km_exchange *exchange, km_batch *batch, km_transit_step *next);
KM_RESULT km_exchange_query_state(km_exchange *exchange, km_transit_step *next);
KM_RESULT km_exchange_yield(km_exchange *exchange, km_transit_step *next);
// Asks the pipeline who the caller is. `next` gets a DescribeSelfResponse.
KM_RESULT km_exchange_authenticate(km_exchange *exchange, km_transit_step *next);

// The buffer for a reply's JSON, with its outer object begun.
km_buffer *km_exchange_begin_reply(km_exchange *exchange);
// Ends the object, and sends it.
KM_RESULT km_exchange_reply(km_exchange *exchange, unsigned status);
// Sends any JSON, with headers as for km_http_respond_with.
KM_RESULT km_exchange_reply_with(km_exchange *exchange, unsigned status, const char *headers, km_span body);
// Adds Vault's envelope to the reply, and begins its object "data" or "auth". `section` names which.
km_buffer *km_exchange_begin_section(km_exchange *exchange, const char *section);
KM_RESULT km_exchange_reply_section(km_exchange *exchange, unsigned status);
// A step that answers 204 if the call before succeeded.
km_transit_step km_exchange_reply_no_content;
// {"errors":[message]}, or with a NULL message an empty list.
KM_RESULT km_exchange_reply_error(km_exchange *exchange, unsigned status, const char *message);
// Replies with the failure's message, under the HTTP status that Vault would use. It is the sequences' `failed` hook.
void km_exchange_fail(km_sequence *sequence, const km_status *failure);
// For a mistake that the front found itself. As in Vault, a caller with a bad token gets 403 instead.
void km_exchange_refuse(km_exchange *exchange, unsigned status, const char *message);

// Frees the request's body and its arena, with the fields and parts in it, and goes on with this arena and this `work`.
void km_exchange_replace_arena(km_exchange *exchange, km_arena arena, void *work);
// The connection has closed. This frees the exchange, at once or when its open request ends.
void km_exchange_close(km_exchange *exchange);

bool km_transit_is_mount(const km_transit *transit, km_span name);
// From X-Vault-Token, or else from Authorization.
km_span km_transit_token(const km_http_request *request);
