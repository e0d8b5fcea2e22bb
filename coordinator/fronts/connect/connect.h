// The JSON API: keymill.v1's unary methods by the Connect protocol, with canonical JSON or binary protobuf.
#pragma once

#include "common/net/http/http_server.h"
#include "coordinator/fronts/sequence.h"

// What the connections of one thread share.
typedef struct {
    km_sequence_context sequences;
    km_buffer reply; // A reply is written and sent within one step.
} km_connect;

// One connection's state.
typedef struct km_connect_exchange km_connect_exchange;

// Copies the context, and gives it a `failed` hook.
void km_connect_open(km_connect *connect, const km_sequence_context *sequences);
void km_connect_close(km_connect *connect);

// Answers a request whose path begins with KM_SERVICE_PATH, now or later. *state is the connection's, and starts as
// NULL.
void km_connect_serve(km_connect *connect, km_connect_exchange **state, km_http_connection *connection,
                      const km_http_request *request);
// The connection has closed. This frees the exchange, at once or when its open request ends.
void km_connect_exchange_close(km_connect_exchange *exchange);
