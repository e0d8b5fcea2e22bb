// The workers that are connected: their handshake, their heartbeats, and what is known of them.
#pragma once

#include "common/net/nng/link.h"
#include "coordinator/database/threads.h"
#include "coordinator/dispatch/dispatcher.h"
#include "store/lookup.h"

typedef struct km_worker_registry km_worker_registry;

enum { KM_MAX_WORKERS = 4096 };

typedef struct {
    const char *const *urls;
    km_tls *tls;
    const char *node;
    int64_t silence_ms; // A worker that says nothing for this long is dropped.
    unsigned max_connections;
    // A worker has joined, or `outcome` says why it was refused. `hello` is NULL if it sent none.
    void (*decided)(void *context, const km_peer *peer, const Pb__Hello *hello, const km_status *outcome);
    void *context;
} km_worker_registry_config;

// The first worker to join gives the database its keys.
KM_RESULT km_worker_registry_open(km_database *database, const km_worker_registry_config *config,
                                  km_worker_registry **out);
km_dispatcher *km_worker_registry_dispatcher(km_worker_registry *registry);
// The cluster and the drains are borrowed until this is called again. No worker is welcomed before the first time.
void km_worker_registry_set_cluster(km_worker_registry *registry, const km_cluster_record *cluster,
                                    Pb__DrainRequest *const *drains, size_t drain_count);
// Adds the workers to the view, and the counts of the queues to its first coordinator.
void km_worker_registry_describe(const km_worker_registry *registry, km_arena *arena,
                                 Pb__GetClusterStatusResponse *view);
// How many jobs were sent again, to another worker.
uint64_t km_worker_registry_retries(const km_worker_registry *registry);
void km_worker_registry_close(km_worker_registry *registry);
