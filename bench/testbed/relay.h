// Carries connections from listening sockets to one loopback port, on a thread of its own. It lets coordinators in
// other network namespaces reach a PostgreSQL that listens on the host's loopback alone.
#pragma once

#include "common/base/status.h"

enum { KM_MAX_RELAY_LISTENERS = 16 };

typedef struct km_relay km_relay;

// Borrows the listening sockets.
KM_RESULT km_relay_start(const int *listeners, size_t count, unsigned port, km_relay **out);
void km_relay_free(km_relay **relay);

// Listens on 127.0.0.1 in the calling thread's network namespace. With *port 0 it picks one, and sets *port.
KM_RESULT km_loopback_listen(unsigned *port, int *out);
// A loopback port that was free a moment ago. For the main thread only.
KM_RESULT km_free_port(unsigned *out);
