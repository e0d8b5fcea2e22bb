#include "coordinator/pipeline/status.h"

#include <unistd.h>

#include "common/base/clock.h"
#include "common/system/process.h"
#include "coordinator/control/cluster/status_merge.h"
#include "coordinator/pipeline/state.h"

static void count_calls(const km_call_stats *stats, Pb__CoordinatorStatus *own) {
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method_stats *counts = &stats->methods[id];
        own->calls += counts->by_code[KM_OK];
        for (int code = KM_OK + 1; code < KM_CODE_COUNT; code++)
            own->errors += counts->by_code[code];
    }
    own->calls += own->errors;
}

static void count_operations(const km_call_stats *stats, km_arena *arena, Pb__CoordinatorStatus *own) {
    own->n_operation_latency_counts = KM_LATENCY_BUCKETS;
    own->operation_latency_counts = KM_ARENA_NEW(arena, uint64_t, KM_LATENCY_BUCKETS);
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        if (!km_operation_by_id(id))
            continue;
        const km_method_stats *counts = &stats->methods[id];
        own->operations += counts->by_code[KM_OK];
        own->refused_operations += counts->by_code[KM_BUSY];
        for (int code = KM_OK + 1; code < KM_CODE_COUNT; code++)
            own->failed_operations += counts->by_code[code];
        for (size_t bucket = 0; bucket < KM_LATENCY_BUCKETS; bucket++)
            own->operation_latency_counts[bucket] += counts->by_latency[bucket];
    }
    own->operations += own->failed_operations;
}

static Pb__CoordinatorStatus *describe_coordinator(const km_pipeline *pipeline, km_arena *arena) {
    Pb__CoordinatorStatus *own = km_pb_new(arena, &pb__coordinator_status__descriptor);
    own->id = pipeline->id;
    own->node = pipeline->node;
    own->pid = (uint32_t)getpid();
    own->version = KM_VERSION;
    own->start_time = pipeline->start_time;
    own->draining = pipeline->draining;

    km_readiness readiness = km_pipeline_readiness(pipeline);
    own->state = readiness.state;
    own->detail = km_arena_text(arena, km_span_of(readiness.cause.message));

    count_calls(&pipeline->stats, own);
    count_operations(&pipeline->stats, arena, own);
    own->uptime_us = (uint64_t)(km_now_us() - pipeline->start_us);
    own->main_thread_cpu_us = (uint64_t)km_clock_us(CLOCK_THREAD_CPUTIME_ID); // This runs on that thread.
    own->cpu_us = km_process_cpu_us();
    own->front_threads = pipeline->front_threads;
    own->usable_cpus = pipeline->usable_cpus;
    own->resident_bytes = km_process_resident_bytes();
    own->cached_keys = (uint32_t)km_cache_count(pipeline->keys);
    own->database_reachable = km_watcher_describe(pipeline->watcher).reachable;
    return own;
}

Pb__GetClusterStatusResponse *km_pipeline_describe(const km_pipeline *pipeline, km_arena *arena) {
    Pb__CoordinatorStatus *own = describe_coordinator(pipeline, arena);
    Pb__GetClusterStatusResponse *view = km_pb_new(arena, &pb__get_cluster_status_response__descriptor);
    view->cluster_id = km_arena_text(arena, km_span_of(km_watcher_cluster_id(pipeline->watcher)));
    view->coordinators = KM_ARENA_NEW(arena, Pb__CoordinatorStatus *, 1);
    view->coordinators[view->n_coordinators++] = own;
    km_worker_registry_describe(pipeline->registry, arena, view);
    own->workers = (uint32_t)view->n_workers;

    const char *clock_warning = km_watcher_clock_warning(pipeline->watcher, arena);
    if (clock_warning)
        km_status_warn(view, clock_warning, arena);
    return view;
}
