// Fetches issuers' keys on threads of its own, and stores them for all coordinators. No caller waits for it, and it
// holds no lock or database connection while it waits for an issuer. Any thread may call these functions.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "coordinator/database/threads.h"

typedef struct km_refresher km_refresher;

// On the loop's thread, which also runs `fetched` after each fetch. The refresher lasts until the process ends.
KM_RESULT km_refresher_start(km_database *database, km_timer *fetched, km_refresher **out);
// For housekeeping: begins the fetches that are due.
KM_RESULT km_refresher_begin_due(km_handler_context *context);
// For a token whose key is not known. It begins a fetch, unless one is under way. If there is one then, it sets
// context->pause to wait for it. Each issuer has a budget for these, since anyone can send such a token.
void km_refresher_demand(km_handler_context *context, const char *issuer);
// The issuers whose last fetch failed, as of a few seconds ago.
int64_t km_refresher_failing(const km_refresher *refresher);
