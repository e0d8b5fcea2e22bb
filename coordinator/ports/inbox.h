// An nng listener whose events run on the loop's thread instead of nng's.
#pragma once

#include "common/net/loop/loop.h"
#include "common/net/nng/link.h"

typedef struct km_inbox km_inbox;

// At max_connections, a connection that is not admitted is dropped to make room for a new one.
KM_RESULT km_inbox_open(km_loop *loop, const km_listener_config *config, unsigned max_connections,
                        const km_link_events *events, km_inbox **out);
km_listener *km_inbox_listener(const km_inbox *inbox);
// Closes the listener. Call it once the loop has stopped: events that are still on their way never run.
void km_inbox_close(km_inbox *inbox);

// These three are connection_gate.h's, for the inbox's own gate. Admitting also lifts the listener's limits.
void km_inbox_prefer(km_inbox *inbox, const km_peer *peer);
void km_inbox_admit(km_inbox *inbox, const km_peer *peer);
void km_inbox_drop_overdue(km_inbox *inbox);
