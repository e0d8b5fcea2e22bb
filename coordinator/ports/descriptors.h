// Shares the process's file descriptors among its ports, so that connections to one port cannot take those that another
// port, the database or a file needs. docs/limits.md states the figures.
#pragma once

#include <stddef.h>

#include "common/base/status.h"

enum { KM_MAX_ISSUER_TASKS = 32, KM_MAX_KEY_FETCHES = 100 };

typedef struct {
    const char *name;
    unsigned wanted; // Connections. 0 for a port that is not open.
    unsigned granted;
} km_port_share;

// Raises the soft limit to the hard one, and sets each port's `granted`. `set_aside` is what the database's
// connections and the front threads need.
KM_RESULT km_descriptors_share(km_port_share *ports, size_t port_count, unsigned set_aside);

// How many requests of each kind may wait for issuers at once. km_descriptors_share must have run, and has set their
// descriptors aside.
unsigned km_descriptors_issuer_tasks(void);  // Strangers' logins from web pages.
unsigned km_descriptors_key_fetches(void);   // The refresher's fetches. At least two.
unsigned km_descriptors_issuer_writes(void); // The fetches of PutIssuer.

// KM_UNAVAILABLE if the process cannot open another descriptor. It tries by copying the one that is given.
KM_RESULT km_descriptors_check(int open_fd);
