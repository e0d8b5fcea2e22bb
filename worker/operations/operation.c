#include "worker/operations/operation.h"

typedef KM_RESULT job_function(km_worker_job *job);

// By a job's `operation`. The worker tasks that are not here are the backend's own.
static job_function *const functions[] = {
    [PB__TASK__TASK_GENERATE] = km_op_generate,       [PB__TASK__TASK_IMPORT] = km_op_import,
    [PB__TASK__TASK_EXPORT] = km_op_export,           [PB__TASK__TASK_DESTROY] = km_op_destroy,
    [PB__TASK__TASK_MAKE_OBJECT] = km_op_make_object,
#define KM_OPERATION(constant, number, stem, ...) [constant] = km_op_##stem,
#include "common/protocol/operations.def"
#undef KM_OPERATION
};

// An HSM may have OAEP with other parameters than the default ones, and so serve only requests that name those.
static KM_RESULT check_operation(const km_worker_job *job) {
    if (!km_request_chooses_oaep(job->row, &job->request))
        return km_backend_instance_check_operation(job->workspace->instance, job->key->type, job->row);
    const km_operation oaep = {.key_use = KM_USE_OAEP, .capability = km_feature_by_id(KM_FEATURE_OAEP)->capability};
    return km_backend_instance_check_operation(job->workspace->instance, job->key->type, &oaep);
}

km_status km_operation_take_key(km_worker_job *job, uint32_t index) {
    KM_TRY(km_workspace_key(job->workspace, index, &job->key));
    KM_TRY(check_operation(job));
    bool takes_context = job->row->fields & KM_FIELD(CONTEXT);
    if (takes_context && (job->key->derived || job->request.context.len > 0))
        return km_unwrapped_key_derive(job->key, job->request.context);
    return KM_SUCCESS;
}

static KM_RESULT run_backend_task(km_worker_job *job) {
    const km_backend *backend = job->workspace->instance->backend;
    if (job->operation == 0 || job->operation >= KM_FIRST_METHOD_ID || !backend->task)
        return km_fail(KM_UNSUPPORTED, "a %s worker of this version has no operation %u", backend->name,
                       job->operation);

    job->key = NULL;
    if (job->version)
        KM_TRY(km_workspace_key(job->workspace, job->version, &job->key));
    return backend->task(&job->workspace->thread, job->operation, job->key, job->bytes, job->out);
}

km_status km_operation_run(km_worker_job *job) {
    if (job->operation >= KM_COUNT(functions) || !functions[job->operation])
        return run_backend_task(job);

    job->row = km_job_row(job->operation);
    if (job->operation >= KM_FIRST_METHOD_ID) {
        KM_TRY(km_data_request_decode(job->operation, job->bytes, &job->request));
        km_feature feature = km_feature_of_request(&job->request);
        if (feature)
            KM_TRY(km_backend_instance_check_feature(job->workspace->instance, feature));
        if (job->row->key_use)
            KM_TRY(km_operation_take_key(job, job->version));
    }
    return functions[job->operation](job);
}

km_status km_operation_resolve_mechanism(const km_worker_job *job, km_resolved_mechanism *out) {
    if (!job->key->is_object)
        return km_fail(KM_PRECONDITION, "the key is not an object, so it takes no mechanism");
    if (job->key->public_only && job->row->pair_cost == KM_PAIR_PRIVATE)
        return km_fail(KM_PRECONDITION, "the object is a public key, so it cannot %s", job->row->verb);

    km_object_fault fault;
    KM_TRY(km_mechanism_resolve(job->key->type, job->row, &job->request, out, &fault));
    return km_backend_instance_check_feature(job->workspace->instance, km_feature_of_mechanism(out));
}

km_status km_operation_open_envelope(const km_worker_job *job, km_span envelope, const char *what, km_span *body) {
    uint32_t version = 0;
    KM_TRY(km_envelope_open(envelope, what, &version, body));
    if (version != job->key->number)
        return km_fail(KM_INVALID, "the %s is of key version %u, not %u", what, version, job->key->number);
    return KM_SUCCESS;
}
