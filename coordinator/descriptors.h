// Shares the process's file descriptors among its ports, so that connections to one port cannot take those that another
// port, the database or a file needs. docs/architecture.md states the figures.
#pragma once

#include <stddef.h>

#include "common/status.h"

// Raises the soft limit to the hard one. `wanted` has the connections that each open port would take. *max_per_port is
// the most that any of them may have: a port that wants less than an even share leaves the rest to the others.
KM_RESULT km_descriptors_share(const unsigned *wanted, size_t port_count, unsigned database_connections,
                               unsigned *max_per_port);
// KM_UNAVAILABLE if the process cannot open another descriptor. It tries by copying the one that is given.
KM_RESULT km_descriptors_check(int open_fd);
