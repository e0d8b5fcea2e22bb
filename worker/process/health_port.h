// /livez and /readyz over HTTP: the only port that a worker listens on. It runs on the loop's thread.
#pragma once

#include "common/net/http/http_server.h"

typedef struct {
    // KM_OK, or why the worker takes no work now.
    KM_RESULT (*readiness)(void *context);
    void *context;
    km_http_server *server;
} km_health_port;

// Set the first two members before. With a NULL address it does nothing.
KM_RESULT km_health_port_open(km_health_port *port, struct event_base *base, const char *address);
void km_health_port_free(km_health_port *port);
