#include "worker/engine/frame_runner.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/protocol/link_frame.h"
#include "common/protocol/method.h"
#include "worker/operations/operation.h"

enum {
    // Past this a job gets the short outcome NO_ROOM, and the rest of a frame has room for any number of those.
    MAX_REPLY_BYTES = KM_MAX_FRAME_BYTES - 64 * KM_MAX_FRAME_CALLS,
    KEPT_REPLY_BYTES = 64 << 10,
};
static const km_status NO_ROOM = {.code = KM_UNAVAILABLE, .message = "the worker's reply is full; try again"};

km_frame_runner *km_frame_runner_new(const km_backend_instance *instance, unsigned thread_index, size_t cache_bytes) {
    km_frame_runner *runner = KM_NEW(km_frame_runner);
    km_workspace_init(&runner->workspace, instance, thread_index, cache_bytes);
    return runner;
}

void km_frame_runner_free(km_frame_runner **runner) {
    if (*runner) {
        km_workspace_free(&(*runner)->workspace);
        km_buffer_free(&(*runner)->reply);
    }
    free(*runner);
    *runner = NULL;
}

void km_frame_runner_sweep(km_frame_runner *runner, int64_t used_before_us) {
    km_workspace_sweep(&runner->workspace, used_before_us);
    km_buffer_clear(&runner->reply, KEPT_REPLY_BYTES);
}

// An export takes no longer than an operation on data, so it runs with those.
static bool runs_in_background(uint32_t operation) {
    return operation < KM_FIRST_METHOD_ID && operation != PB__TASK__TASK_EXPORT;
}

// A frame's jobs are of one cost class, so the first speaks for all.
km_cost_class km_work_class(km_span work) {
    km_work_start start = km_work_peek(work);
    if (start.has_job && runs_in_background(start.job.operation))
        return KM_COST_GENERATION;
    return start.asymmetric ? KM_COST_ASYMMETRIC : KM_COST_SYMMETRIC;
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

static const char *name_of_job(uint32_t operation) {
    const km_method *method = km_method_by_id(operation);
    const ProtobufCEnumValue *task = protobuf_c_enum_descriptor_get_value(&pb__task__descriptor, (int)operation);
    if (method)
        return method->name;
    return task ? task->name : "unknown";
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
    if (job->workspace->scratch.len > 0)
        km_buffer_truncate(&job->workspace->scratch, 0);
    if (status.code == KM_OK && out->len <= MAX_REPLY_BYTES) {
        km_done_close_response(out, response);
        return;
    }

    const km_status *failure = status.code == KM_OK ? &NO_ROOM : &status;
    km_log_debug("a job failed", "operation", name_of_job(well_formed ? encoded.operation : 0), "status",
                 km_code_name(failure->code), "cause", failure->message);
    km_buffer_truncate(out, start);
    put_failure(out, failure);
}

km_status km_frame_runner_run(km_frame_runner *runner, km_keyring *keyring, km_span work, km_span *reply) {
    km_workspace *workspace = &runner->workspace;
    km_work_summary summary = {0};
    KM_TRY(km_work_check(work, &summary, &workspace->versions));
    km_workspace_begin_frame(workspace, keyring);

    km_worker_job job = {.workspace = workspace, .out = &runner->reply};
    bool in_background = km_work_class(work) == KM_COST_GENERATION;
    size_t done = km_done_open(job.out, summary.frame_id);
    for (workspace->jobs_left = summary.job_count; workspace->jobs_left > 0; workspace->jobs_left--)
        answer_next_job(&job, &work, in_background);
    km_done_close(job.out, done);
    if (in_background)
        km_log_debug("ran worker tasks", "first", name_of_job(job.operation), "count", KM_LOG_NUMBER(summary.job_count),
                     "duration_us", KM_LOG_NUMBER(km_now_us() - workspace->now_us));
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
