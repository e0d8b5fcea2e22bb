// Bounds the connections of an nng listener from the moment that each is accepted. nng itself accepts without limit,
// and tells of a connection only after its handshake. A connection is pending until it is admitted. The gate limits how
// many are pending and for how long, and on a Unix socket what they send. Any thread may use a gate.
#pragma once

#include "common/net/nng/link.h"

typedef struct km_connection_gate km_connection_gate;

// Descriptors that a gate may hold beyond its limit, for dropped connections that nng has yet to close.
enum { KM_GATE_CLOSING_CONNECTIONS = 4 };

// At either limit, a pending connection makes room for a new one, once it has had its chance to show who it is. If all
// are admitted, the new one is closed. A gate lasts until the process ends.
km_connection_gate *km_connection_gate_new(unsigned max_connections) __attribute__((returns_nonnull));
// km_listener_open, with the gate in front of every URL.
KM_RESULT km_connection_gate_listen(km_connection_gate *gate, const km_listener_config *config,
                                    const km_link_events *events, km_listener **out);
// The peer may take a while over its last step, so it makes room only when no other pending connection is left.
void km_connection_gate_prefer(km_connection_gate *gate, const km_peer *peer);
// The peer has proved who it is, so no limit applies to it any more.
void km_connection_gate_admit(km_connection_gate *gate, const km_peer *peer);
// Drops the connections that have been pending for too long. Call it several times a second.
void km_connection_gate_drop_overdue(km_connection_gate *gate);
