#include "coordinator/pipeline/status.h"

#include <unistd.h>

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
    own->cpu_us = km_process_cpu_us();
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
