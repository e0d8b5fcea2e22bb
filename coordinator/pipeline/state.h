// The pipeline's state, shared by its stages and by the code that builds it. It belongs to the loop's thread, and lasts
// until the process ends. Fronts use submitter.h.
#pragma once

#include "common/protocol/data_message.h"
#include "coordinator/audit/denials.h"
#include "coordinator/audit/shipper.h"
#include "coordinator/audit/usage_log.h"
#include "coordinator/audit/worker_joins.h"
#include "coordinator/cache/key_uses.h"
#include "coordinator/call/caller.h"
#include "coordinator/control/handler_runner.h"
#include "coordinator/database/watcher.h"
#include "coordinator/dispatch/needed_pools.h"
#include "coordinator/dispatch/worker_registry.h"
#include "coordinator/pipeline/call_stats.h"
#include "coordinator/pipeline/catch_up.h"
#include "coordinator/pipeline/jwks_path.h"
#include "coordinator/pipeline/readiness.h"

// Authorized calls of one burst, whose keys are then found together.
typedef struct {
    size_t count;
    km_call *calls[KM_CACHE_MANY];
    km_data_request requests[KM_CACHE_MANY];
} km_key_lookup_batch;

struct km_pipeline {
    char id[17]; // This coordinator's, in hex. It is random for each process.
    const char *node;
    int64_t start_time, start_us; // By the calendar, and by the monotonic clock.
    unsigned front_threads, usable_cpus;
    km_loop *loop;
    km_database *database;
    km_watcher *watcher;
    km_catch_up catch_up;
    km_acknowledgements *acknowledgements;
    km_worker_registry *registry;
    km_handler_runner *runner;
    km_denials *denials;
    km_worker_joins *worker_joins;
    km_needed_pools *needed_pools;
    km_readiness_monitor *readiness;
    km_usage_log *usage_log; // NULL unless operations on data are audited.
    km_shipper *shipper;     // NULL without --audit-log-to.
    km_cache *principals, *keys;
    km_jwks_path *jwks;
    km_cached_key_builder key_builder;
    km_key_lookup_batch key_lookups;
    km_key_uses *key_uses;
    km_pool *software; // It also runs the operations that take no key.
    km_account *accounts;
    km_account *anonymous;    // For calls that need no token.
    km_account *jwks_readers; // For GetJwks, so that a flood of those leaves room for logins.

    size_t max_calls, max_bytes;
    int64_t max_queue_wait_us;
    size_t calls, bytes;           // In flight.
    atomic_size_t returning_bytes; // Of results that are on their way to front threads, which count it down.
    bool draining;                 // Readiness fails, but calls are still taken.
    bool closed;                   // New calls are refused.
    km_status failure;             // Why it stopped the loop by itself.
    km_call_stats stats;
};

// Walks the pools of workers. Start with NULL; it gives NULL after the last.
static inline const km_pool *km_pipeline_next_pool(const km_pipeline *pipeline, const km_pool *pool) {
    return km_dispatcher_next_pool(km_worker_registry_dispatcher(pipeline->registry), pool);
}

// pipeline.c: these continue a call whose token was looked up, and one that was held back while the caches caught up.
void km_pipeline_resume_with_principal(km_job *job, const km_status *status, km_cached *value, bool fresh);
void km_pipeline_resume_caught_up(km_job *job);
