// Finding and fetching an issuer's keys and endpoints, by OpenID Connect Discovery.
#pragma once

#include "common/crypto/issuer_keys.h"
#include "common/formats/protobuf.h"
#include "common/net/http/http_client.h"

// Reads the discovery document of the issuer with that URL. *jwks_url lives in the arena.
KM_RESULT km_discovery_parse(km_span document, const char *issuer_url, km_arena *arena, const char **jwks_url);
// Blocks for ten seconds at most. *jwks, which lives in the arena, is the text that *keys were read from.
// KM_UNAVAILABLE if the issuer did not answer or reported trouble of its own. Other failures say that it answered
// wrongly.
KM_RESULT km_discovery_fetch(const Pb__Issuer *issuer, km_arena *arena, km_span *jwks, km_issuer_keys *keys);

// What the authorization code flow needs. Both are URLs that the issuer may name.
typedef struct {
    const char *authorization, *token;
} km_code_endpoints;

// A client that trusts the issuer's authority. Each of its requests takes five seconds at most.
KM_RESULT km_discovery_open_client(const Pb__Issuer *issuer, km_http_client **out);
// With both, *out lives in the arena. KM_UNSUPPORTED if the issuer lacks one of the endpoints.
KM_RESULT km_discovery_parse_endpoints(km_span document, const char *issuer_url, km_arena *arena,
                                       km_code_endpoints *out);
KM_RESULT km_discovery_fetch_endpoints(km_http_client *client, const char *issuer_url, km_arena *arena,
                                       km_code_endpoints *out);
