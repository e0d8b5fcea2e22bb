// Bounds the descriptors that an nng listener's connections hold, from the moment that each is accepted. nng itself
// accepts without limit, and tells of a connection only after its handshake. Any thread may use a gate.
#pragma once

#include "common/net/nng/link.h"

typedef struct km_connection_gate km_connection_gate;

// Descriptors that a gate may hold beyond its limit, for dropped connections that nng has yet to close.
enum { KM_GATE_CLOSING_CONNECTIONS = 4 };

// At the limit, a connection that is not kept makes room for a new one, once it has had its chance to show who it is.
// If all are kept, the new one is closed. A gate lasts until the process ends.
km_connection_gate *km_connection_gate_new(unsigned max_connections) __attribute__((returns_nonnull));
// km_listener_open, with the gate in front of every URL.
KM_RESULT km_connection_gate_listen(km_connection_gate *gate, const km_listener_config *config,
                                    const km_link_events *events, km_listener **out);
// The peer has shown who it is, so it is never dropped to make room.
void km_connection_gate_keep(km_connection_gate *gate, const km_peer *peer);
