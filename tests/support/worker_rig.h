// A software runner with a keyring of its own, for unit tests and fuzzers. It needs no CMocka.
#pragma once

#include "common/system/process.h"
#include "worker/engine/frame_runner.h"
#include "worker/keys/material.h"
#include "worker/operations/operation.h"

#define RIG_CLUSTER_ID "cluster-id-00001"

typedef struct {
    km_backend_instance instance;
    km_keyring *keyring;
    km_frame_runner *runner;
    km_arena arena;
} worker_rig;

static inline void rig_must(km_status status) {
    if (status.code != KM_OK)
        km_panic(status.message);
}

static inline void worker_rig_open(worker_rig *rig, const km_backend *backend, size_t cache_bytes) {
    *rig = (worker_rig){.instance = {.backend = backend, .group = ""}};
    uint8_t id[KM_ID_BYTES];
    rig_must(km_keyring_new(km_span_of(RIG_CLUSTER_ID), &rig->keyring));
    rig_must(km_keyring_add_new(rig->keyring, id));
    rig->runner = km_frame_runner_new(&rig->instance, 0, cache_bytes);
}

static inline void worker_rig_free(worker_rig *rig) {
    km_frame_runner_free(&rig->runner);
    km_keyring_free(&rig->keyring);
    km_arena_free(&rig->arena);
}

// Version 7 of a new key, not wrapped yet.
static inline Pb__WrappedVersion *rig_describe(worker_rig *rig, const char *type) {
    uint8_t *ids = km_arena_alloc(&rig->arena, 2, KM_ID_BYTES);
    km_random(ids, 2 * (size_t)KM_ID_BYTES);
    Pb__WrappedVersion *version = km_pb_new(&rig->arena, &pb__wrapped_version__descriptor);
    version->version_id = km_pb_bytes((km_span){ids, KM_ID_BYTES});
    version->key_id = km_pb_bytes((km_span){ids + KM_ID_BYTES, KM_ID_BYTES});
    version->number = 7;
    version->type = type;
    version->backend = rig->instance.backend->name;
    return version;
}

// Wraps this material, or with NULL a new key of the version's type.
static inline Pb__WrappedVersion *rig_wrap(worker_rig *rig, Pb__WrappedVersion *version, const km_material *material) {
    KM_AUTO(km_material) generated = {0};
    if (!material) {
        const km_key_type *type = NULL;
        rig_must(km_key_type_find(km_span_of(version->type), &type));
        rig_must(km_material_generate(type, 0, &generated));
    }
    KM_AUTO(km_buffer) wrapped = {0};
    rig_must(km_keyring_wrap(rig->keyring, version, material ? material : &generated, &wrapped));
    version->wrapped = km_pb_bytes(km_arena_copy(&rig->arena, km_buffer_span(&wrapped)));
    return version;
}

static inline Pb__WrappedVersion *rig_new_key(worker_rig *rig, const char *type) {
    return rig_wrap(rig, rig_describe(rig, type), NULL);
}

static inline km_span rig_pack(worker_rig *rig, const void *message) {
    KM_AUTO(km_buffer) bytes = {0};
    km_pack(message, &bytes);
    return km_arena_copy(&rig->arena, km_buffer_span(&bytes));
}

// Runs a frame, and reads the reply with protobuf-c and not with the runner's own code.
static inline KM_RESULT rig_run(worker_rig *rig, km_span work, km_arena *arena, Pb__Done **out) {
    km_span reply = {0};
    KM_TRY(km_frame_runner_run(rig->runner, rig->keyring, work, &reply));
    Pb__ToCoordinator *message = NULL;
    rig_must(km_unpack(&pb__to_coordinator__descriptor, reply, arena, &message));
    if (message->body_case != PB__TO_COORDINATOR__BODY_DONE || reply.len > KM_MAX_FRAME_BYTES)
        km_panic("the reply is no Done frame");
    km_frame_runner_finish(rig->runner);
    *out = message->done;
    return KM_SUCCESS;
}

// A frame of one job. `version` and `target` may be NULL.
static inline KM_RESULT rig_job(worker_rig *rig, uint32_t operation, Pb__WrappedVersion *version,
                                Pb__WrappedVersion *target, km_span request, km_span *response) {
    Pb__Job job = PB__JOB__INIT;
    job.operation = operation;
    job.version = version ? 1 : 0;
    job.target_version = target ? 2 : 0;
    job.request = km_pb_bytes(request);
    Pb__Work work = PB__WORK__INIT;
    work.n_versions = KM_MAX(job.version, job.target_version);
    work.versions = (Pb__WrappedVersion *[]){version, target};
    work.n_jobs = 1;
    work.jobs = (Pb__Job *[]){&job};
    Pb__Done *done = NULL;
    KM_TRY(rig_run(rig, rig_pack(rig, &work), &rig->arena, &done));
    *response = km_pb_span(done->outcomes[0]->response);
    return km_fail((km_code)done->outcomes[0]->code, "%s", done->outcomes[0]->message);
}

static inline km_span rig_request(worker_rig *rig, km_data_request request) {
    KM_AUTO(km_buffer) bytes = {0};
    km_data_request_encode(&request, &bytes);
    return km_arena_copy(&rig->arena, km_buffer_span(&bytes));
}

static inline KM_RESULT rig_call(worker_rig *rig, km_method_id method, Pb__WrappedVersion *version,
                                 km_data_request request, km_data_response *out) {
    km_span response = {0};
    KM_TRY(rig_job(rig, method, version, NULL, rig_request(rig, request), &response));
    return km_data_response_decode(response, out);
}

static inline km_span rig_hex(km_arena *arena, const char *hex) {
    KM_AUTO(km_buffer) bytes = {0};
    rig_must(km_hex_decode(km_span_of(hex), "hex", &bytes));
    return km_arena_copy(arena, km_buffer_span(&bytes));
}
