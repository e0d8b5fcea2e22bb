// What the files of the routes under auth/ share.
#pragma once

#include "coordinator/fronts/transit/exchange.h"

// Replies with Vault's object "auth".
KM_RESULT km_transit_reply_with_lease(km_exchange *exchange, km_span secret, const Pb__Token *token);
// The first steps of token/create and token/create-orphan.
KM_RESULT km_transit_create_token(km_exchange *exchange);
KM_RESULT km_transit_create_orphan_token(km_exchange *exchange);
