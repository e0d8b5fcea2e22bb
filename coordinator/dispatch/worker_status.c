#include "coordinator/dispatch/worker_status.h"

#include "common/formats/encoding.h"
#include "coordinator/dispatch/pool_internal.h"

static const char *copy(km_arena *arena, const char *text) {
    return km_arena_text(arena, km_span_of(text));
}

static const char *state_of(const km_worker *worker) {
    if (worker->fault.code != KM_OK)
        return "unhealthy";
    return km_worker_usable(worker) ? "ready" : "draining";
}

Pb__WorkerStatus *km_worker_describe(const km_worker *worker, km_arena *arena) {
    const Pb__Hello *hello = worker->hello;
    Pb__WorkerStatus *status = km_pb_new(arena, &pb__worker_status__descriptor);
    status->id = copy(arena, hello->id);
    status->node = copy(arena, hello->node);
    status->address = copy(arena, worker->origin.address);
    status->certificate_fingerprint = copy(arena, worker->origin.fingerprint);
    status->pid = hello->pid;
    status->cpu = hello->cpu;
    status->backend = copy(arena, hello->backend);
    status->group = copy(arena, hello->group);
    status->card = copy(arena, hello->card);
    status->state = state_of(worker);
    status->detail = copy(arena, worker->fault.message);
    status->version = copy(arena, hello->version);
    status->fips = hello->fips;
    status->sandboxed = hello->sandboxed;

    status->capabilities = KM_ARENA_NEW(arena, const char *, hello->n_capabilities);
    for (size_t i = 0; i < hello->n_capabilities; i++)
        status->capabilities[status->n_capabilities++] = copy(arena, hello->capabilities[i]);
    status->root_key_ids = KM_ARENA_NEW(arena, const char *, hello->n_root_key_ids);
    for (size_t i = 0; i < hello->n_root_key_ids; i++) {
        char *hex = km_arena_alloc(arena, hello->root_key_ids[i].len + 1, 2);
        km_hex_format(km_pb_span(hello->root_key_ids[i]), hex);
        status->root_key_ids[status->n_root_key_ids++] = hex;
    }

    status->in_flight = (uint32_t)worker->jobs_in_flight;
    status->queued = (uint32_t)km_pool_queued(worker->pool);
    status->calls = worker->jobs_done;
    status->frames = worker->frames_done;
    status->frame_time_us = worker->frame_time_us;
    status->cpu_us = worker->cpu_us;
    status->uptime_us = worker->uptime_us;
    status->resident_bytes = worker->resident_bytes;
    status->coordinators = 1;
    return status;
}
