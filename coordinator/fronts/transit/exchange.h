// One connection to the Transit front, and the request that it has open: calls into the pipeline, and the reply.
//
// A request is a chain of steps on the loop's thread. A step that succeeds has either replied or arranged the next
// step, and touches the exchange no more. A step that fails has done neither, and its failure becomes the reply.
#pragma once

#include "common/formats/protobuf.h"
#include "common/net/http/http_server.h"
#include "coordinator/fronts/transit/fields.h"
#include "coordinator/pipeline/pipeline.h"

// What all connections share.
typedef struct {
    struct event_base *base;
    km_pipeline *pipeline;
    const char *const *mounts; // The paths that the Transit engine answers under. Ends with NULL.
    km_buffer scratch, reply;  // Each is used within one step.
    size_t held_bytes;         // By the arenas of open requests.
    uint8_t request_id[16];    // Starts at random, and counts up.
} km_transit;

typedef struct km_exchange km_exchange;
// `response` is the decoded response of the call before, if that succeeded.
typedef KM_RESULT km_transit_step(km_exchange *exchange, const km_status *outcome, const void *response);

enum { KM_ROUTE_MAX_PARTS = 3 };

struct km_exchange {
    km_transit *transit;
    km_http_connection *connection; // NULL once it has closed.
    km_caller *caller;

    const km_http_request *request; // NULL between requests. Not to be read once the connection has closed.
    km_arena arena;
    size_t held_bytes;
    km_fields fields;
    const char *parts[KM_ROUTE_MAX_PARTS]; // What the route's wildcards matched; "" for the rest.
    const char *mount_type;
    const char *warning;
    void *work;                            // The route's own state.
    void (*cancel)(km_exchange *exchange); // Optional. Runs if the connection closes first.

    km_call call;
    km_transit_step *next;
};

// Calls a method that is not an operation on data, then runs `next`. It always succeeds.
KM_RESULT km_exchange_call(km_exchange *exchange, km_method_id method, const void *request, km_transit_step *next);
// Asks the pipeline who the caller is. `next` gets a DescribeSelfResponse.
KM_RESULT km_exchange_authenticate(km_exchange *exchange, km_transit_step *next);
// Runs `next` after the loop has served others. It always succeeds.
KM_RESULT km_exchange_yield(km_exchange *exchange, km_transit_step *next);

// The buffer for a reply's JSON, with its outer object begun.
km_buffer *km_exchange_begin_reply(km_exchange *exchange);
// Ends the object, and sends it.
KM_RESULT km_exchange_reply(km_exchange *exchange, unsigned status);
// Adds Vault's envelope to the reply, and begins its object "data" or "auth". `section` names which.
km_buffer *km_exchange_begin_section(km_exchange *exchange, const char *section);
KM_RESULT km_exchange_reply_section(km_exchange *exchange, unsigned status);
// A step that answers 204 if the call before succeeded.
km_transit_step km_exchange_reply_no_content;
// {"errors":[message]}, or with a NULL message an empty list.
KM_RESULT km_exchange_reply_error(km_exchange *exchange, unsigned status, const char *message);
// Replies with the failure, if it is one.
void km_exchange_settle(km_exchange *exchange, const km_status *status);
// For a mistake that the front found itself. As in Vault, a caller with a bad token gets 403 instead.
void km_exchange_refuse(km_exchange *exchange, unsigned status, const char *message);

// Drops all that the request has read or made, fields and parts too, and goes on with this arena and this state.
void km_exchange_start_afresh(km_exchange *exchange, km_arena arena, void *work);
// Counts the arena among what open requests hold. Fails if this is a large request, and they hold too much.
KM_RESULT km_exchange_account(km_exchange *exchange);
// The connection has closed. The exchange goes now, or when its request ends.
void km_exchange_close(km_exchange *exchange);

// From X-Vault-Token, or else from Authorization.
km_span km_transit_token(const km_http_request *request);
// Writes Unix seconds as RFC 3339 text.
void km_transit_put_time(km_buffer *out, const char *name, int64_t unix_seconds);
