// Finding and fetching an issuer's keys, by OpenID Connect Discovery.
#pragma once

#include "common/crypto/issuer_keys.h"
#include "common/formats/protobuf.h"

// Reads the discovery document of the issuer with that URL. *jwks_url lives in the arena.
KM_RESULT km_discovery_parse(km_span document, const char *issuer_url, km_arena *arena, const char **jwks_url);
// Blocks for ten seconds at most. *jwks, which lives in the arena, is the text that *keys were read from.
// KM_UNAVAILABLE if the issuer did not answer or reported trouble of its own. Other failures say that it answered
// wrongly.
KM_RESULT km_discovery_fetch(const Pb__Issuer *issuer, km_arena *arena, km_span *jwks, km_issuer_keys *keys);
