// Hosts that are network namespaces on one bridge. The namespaces have no names, so the kernel removes them, and the
// one interface that this host gets, as soon as the bench and its servers have ended, however they end.
#pragma once

#include "bench/testbed/relay.h"
#include "bench/testbed/testbed.h"

typedef struct km_network {
    size_t host_count;
    const char *addresses[KM_MAX_RELAY_LISTENERS];
    // Descriptors of the namespaces: the bench's own, the one that holds the bridge, and one for each host.
    int home, bridge, hosts[KM_MAX_RELAY_LISTENERS];
    int database_listeners[KM_MAX_RELAY_LISTENERS];
    km_relay *relay;
    km_arena arena;
} km_network;

// KM_UNSUPPORTED without the privilege to make namespaces, or without `ip`.
KM_RESULT km_network_check(void);
// On each host, the database of `base` answers at the same URL as it does here.
KM_RESULT km_network_new(km_testbed *base, size_t host_count, km_network **out);
// Starts a server of the testbed on that host.
KM_RESULT km_network_spawn(const km_network *network, size_t host, km_testbed *testbed, km_server_role role,
                           const km_child_spec *spec);
void km_network_free(km_network **network);
