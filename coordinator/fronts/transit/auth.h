// The reply that hands a token to its holder, after a login or a renewal.
#pragma once

#include "coordinator/fronts/transit/exchange.h"

// Replies with Vault's object "auth".
KM_RESULT km_transit_reply_with_lease(km_exchange *exchange, km_span secret, const Pb__Token *token);
