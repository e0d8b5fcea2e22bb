// The worker's side of link.proto, with every coordinator at once.
#pragma once

#include "worker/engine/thread_pool.h"
#include "worker/keyring/membership.h"

typedef struct km_coordinators km_coordinators;

// All of it is borrowed until km_coordinators_free.
typedef struct {
    const char *const *urls;
    km_tls *tls;
    const char *server_name;
    const char *node;
    int cpu; // -1 if it is not pinned.
    bool sandboxed;
    km_membership *membership;
    const km_backend_instance *instance;
    size_t cache_bytes;
    int64_t key_idle_us;
    // Readiness or the verdict may have changed. It runs on any thread.
    void (*changed)(void *context);
    void *context;
} km_coordinators_config;

// Starts the thread pool, and dials.
KM_RESULT km_coordinators_open(const km_coordinators_config *config, km_coordinators **out);
void km_coordinators_free(km_coordinators **coordinators);

// Call it about once a second. It hangs up on silent coordinators and wipes idle keys.
void km_coordinators_tick(km_coordinators *coordinators);
// KM_OK if the worker can take work now, or why not.
KM_RESULT km_coordinators_readiness(km_coordinators *coordinators);
// A failure if the worker has the wrong root key and no coordinator ever accepted it.
KM_RESULT km_coordinators_verdict(km_coordinators *coordinators);
// Asks for no more work.
void km_coordinators_drain(km_coordinators *coordinators);
// Whether every frame is answered, and none can still be on its way.
bool km_coordinators_drained(km_coordinators *coordinators);
