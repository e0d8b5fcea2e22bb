#include "worker/engine/frame_runner.h"

#include <openssl/rand.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/protocol/link_frame.h"
#include "worker/operations/operation.h"

enum {
    MAX_RECORD_BYTES = KM_MAX_WRAP_BYTES + 1024,
    // Past this a job gets the short outcome NO_ROOM, and the rest of a frame has room for any number of those.
    MAX_REPLY_BYTES = KM_MAX_FRAME_BYTES - 64 * KM_MAX_FRAME_CALLS,
    KEPT_BUFFER_BYTES = 64 << 10,
};
static const km_status NO_ROOM = {KM_UNAVAILABLE, "the worker's reply is full; try again"};

km_frame_runner *km_frame_runner_new(const km_engine *engine, unsigned thread_index, size_t cache_bytes) {
    km_frame_runner *runner = KM_NEW(km_frame_runner);
    runner->engine = engine;
    runner->thread = (km_backend_thread){.engine = engine->state, .index = thread_index, .ciphers = &runner->ciphers};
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

km_status km_frame_runner_record(const km_frame_runner *runner, uint32_t index, km_span *out) {
    *out = km_work_version(&runner->versions, index);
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
        km_key_cache_prefetch(&runner->keys, km_work_version(&runner->versions, (size_t)index + 2),
                              km_work_version(&runner->versions, (size_t)index + 4));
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

// An export takes no longer than an operation on data, so it runs with those.
static bool runs_in_background(uint32_t operation) {
    return operation < KM_FIRST_METHOD_ID && operation != PB__TASK__TASK_EXPORT;
}

// A frame's jobs are of one cost class, so the first speaks for all.
km_window_class km_work_class(km_span work) {
    km_work_start start = km_work_peek(work);
    if (start.has_job && runs_in_background(start.job.operation))
        return KM_WINDOW_GENERATION;
    return start.asymmetric ? KM_WINDOW_ASYMMETRIC : KM_WINDOW_SYMMETRIC;
}

static void put_failure(km_buffer *out, const km_status *failure) {
    bool fits = out->len + sizeof *failure <= MAX_REPLY_BYTES;
    km_done_put_failure(out, fits ? failure : &NO_ROOM);
}

static inline KM_RESULT run_job(km_worker_job *job, const km_frame_job *encoded, bool in_background) {
    // The frame's first job chose the thread. Backends keep state for each thread without a lock, so a job of the other
    // kind would race for an HSM's control session, or use a signing session that does not exist.
    if (runs_in_background(encoded->operation) != in_background)
        return km_fail(KM_INVALID, "the job is of another cost class than the first of its frame");

    job->operation = encoded->operation;
    job->version = encoded->version;
    job->target_version = encoded->target_version;
    job->bytes = encoded->request;
    return km_operation_run(job);
}

// The operation writes its response straight into the reply. If it fails, that is wiped and the failure put there.
static inline void answer_next_job(km_worker_job *job, km_span *work, bool in_background) {
    km_buffer *out = job->out;
    size_t start = out->len;
    km_frame_job encoded;
    bool well_formed = km_work_take_job(work, &encoded);
    if (start > MAX_REPLY_BYTES) {
        put_failure(out, &NO_ROOM);
        return;
    }

    km_open_response response = km_done_open_response(out);
    km_status status =
        well_formed ? run_job(job, &encoded, in_background) : km_fail(KM_INVALID, "a job is not well-formed protobuf");
    if (job->runner->scratch.len > 0)
        km_buffer_truncate(&job->runner->scratch, 0);
    if (status.code == KM_OK && out->len <= MAX_REPLY_BYTES) {
        km_done_close_response(out, response);
        return;
    }

    km_buffer_truncate(out, start);
    put_failure(out, status.code == KM_OK ? &NO_ROOM : &status);
}

km_status km_frame_runner_run(km_frame_runner *runner, km_keyring *keyring, km_span work, km_span *reply) {
    km_work_summary summary = {0};
    KM_TRY(km_work_check(work, &summary, &runner->versions));
    runner->thread.keyring = keyring;
    runner->now_us = km_now_us();
    runner->last_key = NULL;
    runner->nonces_left = 0;

    km_worker_job job = {.runner = runner, .out = &runner->reply};
    bool in_background = km_work_class(work) == KM_WINDOW_GENERATION;
    size_t done = km_done_open(job.out, summary.frame_id);
    for (runner->jobs_left = summary.job_count; runner->jobs_left > 0; runner->jobs_left--)
        answer_next_job(&job, &work, in_background);
    km_done_close(job.out, done);
    *reply = km_buffer_span(job.out);
    return KM_SUCCESS;
}

void km_frame_runner_finish(km_frame_runner *runner) {
    km_buffer_truncate(&runner->reply, 0);
}

km_status km_work_refuse(km_span work, const km_status *failure, km_buffer *out) {
    km_work_summary summary = {0};
    KM_TRY(km_work_check(work, &summary, NULL));
    size_t done = km_done_open(out, summary.frame_id);
    for (size_t i = 0; i < summary.job_count; i++)
        put_failure(out, failure);
    km_done_close(out, done);
    return KM_SUCCESS;
}
