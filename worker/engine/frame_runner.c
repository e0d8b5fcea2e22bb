#include "worker/engine/frame_runner.h"

#include <openssl/rand.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/formats/wire.h"
#include "worker/operations/operation.h"

// Field numbers in link.proto.
enum { WORK_FRAME_ID = 1, WORK_VERSION, WORK_JOB, WORK_ASYMMETRIC };
enum { JOB_OPERATION = 1, JOB_VERSION, JOB_TARGET_VERSION, JOB_REQUEST };
enum { TO_COORDINATOR_DONE = 1 };
enum { DONE_FRAME_ID = 1, DONE_OUTCOME };
enum { OUTCOME_CODE = 1, OUTCOME_MESSAGE, OUTCOME_RESPONSE };

enum {
    MAX_VERSIONS = 2 * KM_MAX_FRAME_CALLS,
    MAX_RECORD_BYTES = KM_MAX_WRAP_BYTES + 1024,
    // Past this a job gets the short outcome NO_ROOM, and the rest of a frame has room for any number of those.
    MAX_REPLY_BYTES = KM_MAX_FRAME_BYTES - 64 * KM_MAX_FRAME_CALLS,
    KEPT_BUFFER_BYTES = 64 << 10,
};
static const km_status NO_ROOM = {KM_UNAVAILABLE, "the worker's reply is full; try again"};

km_frame_runner *km_frame_runner_new(const km_engine *engine, unsigned lane, size_t cache_bytes) {
    km_frame_runner *runner = KM_NEW(km_frame_runner);
    runner->engine = engine;
    runner->thread = (km_backend_thread){.engine = engine->state, .index = lane, .ciphers = &runner->ciphers};
    runner->keys.budget_bytes = cache_bytes;
    return runner;
}

void km_frame_runner_free(km_frame_runner **runner) {
    if (*runner) {
        km_key_cache_free(&(*runner)->keys);
        km_hashing_free(&(*runner)->hashing);
        km_ciphers_free(&(*runner)->ciphers);
        km_buffer_free(&(*runner)->scratch);
        km_buffer_free(&(*runner)->reply);
        km_buffer_free(&(*runner)->versions);
    }
    free(*runner);
    *runner = NULL;
}

void km_frame_runner_sweep(km_frame_runner *runner, int64_t used_before_us) {
    km_key_cache_sweep(&runner->keys, used_before_us);
    km_hashing_free(&runner->hashing);
    km_ciphers_free(&runner->ciphers);
    km_buffer_clear(&runner->scratch, KEPT_BUFFER_BYTES);
    km_buffer_clear(&runner->reply, KEPT_BUFFER_BYTES);
}

km_status km_engine_check_version(const km_engine *engine, const Pb__WrappedVersion *version) {
    if (strcmp(version->backend, engine->backend->name) != 0 || strcmp(version->group, engine->group) != 0)
        return km_fail(KM_PRECONDITION, "the key is of backend '%.32s' and group '%.64s', which this %s worker is not",
                       version->backend, version->group, engine->backend->name);
    return KM_SUCCESS;
}

// Empty if there is none.
static km_span record_at(const km_frame_runner *runner, size_t index) {
    km_span record = {0};
    if (index > 0 && index <= runner->versions.len / sizeof record)
        memcpy(&record, runner->versions.data + (index - 1) * sizeof record, sizeof record);
    return record;
}

km_status km_frame_runner_record(const km_frame_runner *runner, uint32_t index, km_span *out) {
    *out = record_at(runner, index);
    if (out->len == 0)
        return km_fail(KM_INVALID, "the job names no key version of its frame");
    if (out->len > MAX_RECORD_BYTES)
        return km_fail(KM_INVALID, "a key version has at most %d bytes", MAX_RECORD_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT load_key(km_frame_runner *runner, km_span record, km_unwrapped_key **out) {
    KM_AUTO(km_arena) arena = {0};
    Pb__WrappedVersion *version = NULL;
    KM_TRY(km_unpack(&pb__wrapped_version__descriptor, record, &arena, &version));
    KM_TRY(km_engine_check_version(runner->engine, version));
    // The cluster's own keys have types that are not in this table, so no job that comes this way can use one.
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(version->type), &type));
    KM_TRY(km_engine_check_approved(runner->engine, type));
    KM_AUTO(km_material) material = {0};
    KM_TRY(km_keyring_unwrap(runner->thread.keyring, version, &material));
    KM_AUTO(km_unwrapped_key) key = {0};
    KM_TRY(km_unwrapped_key_prepare(version, &material, &key));
    *out = km_key_cache_add(&runner->keys, record, &key, runner->now_us);
    return KM_SUCCESS;
}

km_status km_frame_runner_key(km_frame_runner *runner, uint32_t index, km_unwrapped_key **out) {
    if (index != runner->last_version || !runner->last_key) {
        km_span record = {0};
        KM_TRY(km_frame_runner_record(runner, index, &record));
        // Versions come in the order of their first use.
        km_key_cache_prefetch(&runner->keys, record_at(runner, (size_t)index + 2),
                              record_at(runner, (size_t)index + 4));
        runner->last_version = index;
        runner->last_key = km_key_cache_find(&runner->keys, record, runner->now_us);
        if (!runner->last_key)
            KM_TRY(load_key(runner, record, &runner->last_key));
    }
    *out = runner->last_key;
    return KM_SUCCESS;
}

// One draw costs as much as three encryptions, whatever its size. Nonces never outlast their frame, so a copy of the
// process holds none to repeat.
km_status km_frame_runner_nonce(km_frame_runner *runner, const uint8_t **out) {
    if (runner->nonces_left == 0) {
        size_t count = KM_MIN(KM_MAX(runner->jobs_left, 1), KM_NONCES_PER_DRAW);
        if (RAND_bytes(runner->nonces[0], (int)(count * KM_AEAD_NONCE_BYTES)) <= 0)
            return km_fail_openssl("drawing nonces");
        runner->nonces_left = count;
    }
    *out = runner->nonces[--runner->nonces_left];
    return KM_SUCCESS;
}

// Reads the frame's own fields, and counts its jobs. `versions` may be NULL.
static KM_RESULT survey(km_span work, uint64_t *frame_id, size_t *job_count, km_buffer *versions) {
    size_t jobs = 0, version_count = 0;
    for (km_field field; work.len > 0;) {
        if (!km_wire_take(&work, &field))
            return km_fail(KM_INVALID, "a Work frame is not well-formed protobuf");
        if (field.number == WORK_JOB) {
            jobs++;
        } else if (field.number == WORK_VERSION) {
            if (++version_count <= MAX_VERSIONS && versions)
                km_buffer_append(versions, (km_span){(const uint8_t *)&field.bytes, sizeof field.bytes});
        } else if (field.number == WORK_FRAME_ID) {
            *frame_id = field.value;
        }
    }
    if (jobs > KM_MAX_FRAME_CALLS || version_count > MAX_VERSIONS)
        return km_fail(KM_INVALID, "a Work frame has at most %d jobs and %d versions", KM_MAX_FRAME_CALLS,
                       MAX_VERSIONS);
    *job_count = jobs;
    return KM_SUCCESS;
}

static inline bool next_job(km_span *work, km_span *job) {
    for (km_field field; km_wire_take(work, &field);)
        if (field.number == WORK_JOB) {
            *job = field.bytes;
            return true;
        }
    return false;
}

static inline bool read_job(km_span bytes, km_worker_job *job) {
    job->operation = job->version = job->target_version = 0;
    job->bytes = (km_span){0};
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field) || field.value > UINT32_MAX)
            return false;
        if (field.number == JOB_REQUEST)
            job->bytes = field.bytes;
        else if (field.number == JOB_OPERATION)
            job->operation = (uint32_t)field.value;
        else if (field.number == JOB_VERSION)
            job->version = (uint32_t)field.value;
        else if (field.number == JOB_TARGET_VERSION)
            job->target_version = (uint32_t)field.value;
    }
    return true;
}

static inline bool is_slow(uint32_t operation) {
    return operation < KM_METHOD_ENCRYPT && operation != PB__TASK__TASK_EXPORT;
}

// The frame's first job chose the lane. Backends keep state for each kind of lane without a lock, so a job of the other
// kind would race for a card's control session, or use a signing session that does not exist.
static inline KM_RESULT run_in_lane(km_worker_job *job, bool slow_lane) {
    if (is_slow(job->operation) != slow_lane)
        return km_fail(KM_INVALID, "the job is of another cost class than the first of its frame");
    return km_operation_run(job);
}

static void put_failure(km_buffer *out, const km_status *failure) {
    if (out->len + sizeof *failure > MAX_REPLY_BYTES)
        failure = &NO_ROOM;
    size_t outcome = km_wire_open(out, DONE_OUTCOME);
    km_wire_put_number(out, OUTCOME_CODE, failure->code);
    km_wire_put_bytes(out, OUTCOME_MESSAGE, km_span_of(failure->message));
    km_wire_close(out, outcome);
}

// The operation writes its response straight into the reply. If it fails, that is wiped and the failure put there.
static inline void run_job(km_worker_job *job, km_span bytes, bool slow_lane) {
    km_buffer *out = job->out;
    size_t start = out->len;
    size_t outcome = km_wire_open(out, DONE_OUTCOME);
    size_t response = km_wire_open(out, OUTCOME_RESPONSE);
    km_status status = start > MAX_REPLY_BYTES ? NO_ROOM
                       : read_job(bytes, job)  ? run_in_lane(job, slow_lane)
                                               : km_fail(KM_INVALID, "a job is not well-formed protobuf");
    if (job->runner->scratch.len > 0)
        km_buffer_truncate(&job->runner->scratch, 0);
    if (status.code == KM_OK && out->len <= MAX_REPLY_BYTES) {
        km_wire_close(out, response);
        km_wire_close(out, outcome);
        return;
    }
    km_buffer_truncate(out, start);
    put_failure(out, status.code == KM_OK ? &NO_ROOM : &status);
}

km_status km_frame_runner_run(km_frame_runner *runner, km_keyring *keyring, km_span work, km_span *reply) {
    uint64_t frame_id = 0;
    runner->versions.len = 0;
    KM_TRY(survey(work, &frame_id, &runner->jobs_left, &runner->versions));
    runner->thread.keyring = keyring;
    runner->now_us = km_now_us();
    runner->last_key = NULL;
    runner->nonces_left = 0;

    km_worker_job job = {.runner = runner, .out = &runner->reply};
    size_t done = km_wire_open(job.out, TO_COORDINATOR_DONE);
    km_wire_put_number(job.out, DONE_FRAME_ID, frame_id);
    bool slow_lane = km_work_class(work) == KM_WINDOW_GENERATION;
    for (km_span bytes; next_job(&work, &bytes); runner->jobs_left--)
        run_job(&job, bytes, slow_lane);
    km_wire_close(job.out, done);
    *reply = km_buffer_span(job.out);
    return KM_SUCCESS;
}

void km_frame_runner_finish(km_frame_runner *runner) {
    km_buffer_truncate(&runner->reply, 0);
}

km_status km_work_refuse(km_span work, const km_status *failure, km_buffer *out) {
    uint64_t frame_id = 0;
    size_t jobs = 0;
    KM_TRY(survey(work, &frame_id, &jobs, NULL));
    size_t done = km_wire_open(out, TO_COORDINATOR_DONE);
    km_wire_put_number(out, DONE_FRAME_ID, frame_id);
    for (size_t i = 0; i < jobs; i++)
        put_failure(out, failure);
    km_wire_close(out, done);
    return KM_SUCCESS;
}

// A frame's jobs are of one cost class, so the first speaks for all.
km_window_class km_work_class(km_span work) {
    km_window_class of_data = KM_WINDOW_SYMMETRIC;
    km_worker_job job;
    for (km_field field; km_wire_take(&work, &field);) {
        if (field.number == WORK_ASYMMETRIC && field.value)
            of_data = KM_WINDOW_ASYMMETRIC;
        else if (field.number == WORK_JOB)
            return read_job(field.bytes, &job) && is_slow(job.operation) ? KM_WINDOW_GENERATION : of_data;
    }
    return of_data;
}
