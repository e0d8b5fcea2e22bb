// Vault's API on the HTTP port: takes its requests, and starts each on its route.
#pragma once

#include "coordinator/fronts/transit/exchange.h"

// Copies the context, and gives it a `failed` hook. Borrows the mounts, which end with NULL.
KM_RESULT km_transit_open(km_transit *transit, const km_sequence_context *sequences, const char *const *mounts);
void km_transit_close(km_transit *transit);
// Answers a request of any path, now or later. *state is the connection's, starts as NULL, and ends with
// km_exchange_close.
void km_transit_serve(km_transit *transit, km_exchange **state, km_http_connection *connection,
                      const km_http_request *request);
