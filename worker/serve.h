// The life of one worker process: harden, open the keys, serve until told to stop, drain.
#pragma once

#include "worker/backends/backend.h"

typedef struct {
    const km_options *options;
    const km_backend *backend;
    int cpu;         // The core that the process is already pinned to, or -1.
    bool supervised; // It reports to a supervisor, which has the health port.
} km_serve_config;

KM_RESULT km_serve(const km_serve_config *config);
