// What a coordinator asks of an issuer during a login in a web page. Anyone can read the failures, so they name no
// address that the coordinator called, and quote nothing that the issuer said. The log has the details.
#pragma once

#include "coordinator/control/login/endpoint_cache.h"

// Set the first three fields, and zero the client.
typedef struct {
    km_endpoint_cache *cache;
    const km_stored_issuer *stored;
    km_arena *arena; // For the results.
    km_http_client *client;
} km_back_channel;

void km_back_channel_free(km_back_channel *channel);
// Both block for five seconds at most. The first makes no request if the cache has the answer.
KM_RESULT km_back_channel_discover(km_back_channel *channel, km_code_endpoints *out);
KM_RESULT km_back_channel_redeem(km_back_channel *channel, const char *token_endpoint, km_span form,
                                 const char **id_token);
// Reads the token endpoint's reply, with no I/O.
KM_RESULT km_back_channel_parse_tokens(long http_status, km_span reply, km_arena *arena, const char **id_token);
