// The pipeline's insides, shared by its stages. Each stage hands the call to the next, parks it until the database has
// answered, or finishes it.
#pragma once

#include "common/protocol/data_message.h"
#include "coordinator/audit/denials.h"
#include "coordinator/audit/usage_log.h"
#include "coordinator/audit/worker_joins.h"
#include "coordinator/call/caller.h"
#include "coordinator/control/runner.h"
#include "coordinator/database/watcher.h"
#include "coordinator/dispatch/needed_pools.h"
#include "coordinator/dispatch/worker_registry.h"
#include "coordinator/pipeline/call_stats.h"
#include "coordinator/pipeline/catch_up.h"
#include "coordinator/pipeline/readiness.h"

// Authorized calls of one burst, whose keys are then found together.
typedef struct {
    size_t count;
    km_call *calls[KM_CACHE_MANY];
    km_data_request requests[KM_CACHE_MANY];
} km_key_lookup_batch;

struct km_pipeline {
    char id[17];
    const char *node;
    int64_t start_time;
    km_loop *loop;
    km_database *database;
    km_watcher *watcher;
    km_catch_up catch_up;
    km_acknowledgements *acknowledgements;
    km_worker_registry *registry;
    km_control_runner *runner;
    km_denials *denials;
    km_worker_joins *worker_joins;
    km_needed_pools *needed_pools;
    km_readiness_monitor *readiness;
    km_usage_log *usage_log; // NULL unless operations on data are audited.
    km_cache *principals, *keys;
    km_cached_key_builder key_builder;
    km_key_lookup_batch key_lookups;
    km_pool *software;
    km_account *accounts, *anonymous;

    size_t max_calls, max_bytes;
    int64_t max_queue_wait_us;
    size_t calls, bytes;
    bool draining, closed;
    km_status failure;
    km_call_stats stats;
};

// Both end the call.
void km_call_fail(km_call *call, km_status status);
void km_call_deny(km_call *call, km_status status);

// pipeline.c: continues a call whose token was looked up.
void km_pipeline_resume_with_principal(km_job *job, const km_status *status, km_cached *value, bool fresh);

// Continues a call that was held back while the caches caught up.
void km_pipeline_resume_caught_up(km_job *job);

// authorize.c: KM_DENIED unless the call's principal may do this, to call->key_name if the method concerns a key.
KM_RESULT km_authorize(const km_call *call, km_method_id grant);

// data_path.c: the rest of the way for an operation on data.
// The call may be left with the key_lookups.
void km_data_path_enter(km_call *call);
void km_data_path_find_keys(km_pipeline *pipeline);
void km_data_path_resume_with_key(km_job *job, const km_status *status, km_cached *value, bool fresh);
void km_data_path_resume_with_lease(km_job *job);
