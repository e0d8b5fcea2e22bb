// submit_task, renew_id and task_finished run on the loop's thread, and the rest on the handler's.
#include "coordinator/control/context/worker_task.h"

#include "common/system/process.h"
#include "coordinator/control/context/loop_handoff.h"
#include "coordinator/dispatch/dispatcher.h"

// Generation is so slow that each job fills a frame.
enum { GENERATION_COST_NS = 10 * 1000 * 1000, EXPORT_COST_NS = 500 * 1000, TASK_REPLY_BYTES = 16 * 1024 };

// It lives on the stack of the handler's thread, which waits until the job has finished, however it ends.
typedef struct {
    km_loop_handoff handoff;
    km_handler_context *context;
    const km_worker_task *task;
    km_job job;
    km_job_version version;
    km_buffer encoded_request, encoded_version;
    km_status status;
    void *result;
} running_task;

static void task_finished(km_job *job, const km_status *status, km_span response) {
    running_task *self = KM_CONTAINER(job, running_task, job);
    self->context->task_owner->generation = NULL;
    self->status = *status;
    if (status->code == KM_OK && self->task->response_type)
        self->status = km_unpack(self->task->response_type, response, self->context->arena, &self->result);
    km_loop_handoff_finish(&self->handoff);
}

static void renew_id(km_job *job) {
    running_task *self = KM_CONTAINER(job, running_task, job);
    km_random(self->task->id_of_attempt, KM_ID_BYTES);
    km_buffer_truncate(&self->encoded_request, 0);
    km_pack(self->task->request, &self->encoded_request);
    job->request = km_buffer_span(&self->encoded_request);
}

static KM_RESULT submit_to_pool(running_task *self) {
    const km_worker_task *task = self->task;
    const char *group = task->group ? task->group : "";
    km_pool *pool = km_dispatcher_find_pool(self->context->shared->dispatcher, task->backend, group);
    if (!pool)
        return km_no_worker(task->backend, group);
    if (task->worker_id)
        return km_pool_submit_to(pool, task->worker_id, &self->job);
    return km_pool_submit(pool, self->context->task_owner->queue_owner, &self->job, INT64_MAX);
}

static void submit_task(km_post *post) {
    running_task *self = KM_CONTAINER(post, running_task, handoff.post);
    if (self->task->operation == PB__TASK__TASK_GENERATE || self->task->operation == PB__TASK__TASK_MAKE_OBJECT)
        self->context->task_owner->generation = &self->job;
    self->job.arrived_us = self->context->shared->loop->now_us;

    km_status status = submit_to_pool(self);
    if (status.code != KM_OK)
        km_job_fail(&self->job, status);
}

static km_capability capability_of(const km_worker_task *task) {
    km_feature feature = task->feature;
    if (!feature && task->version)
        feature = km_feature_of_version(task->version);

    const km_key_type *type = NULL;
    if (task->key_type && km_key_type_find(km_span_of(task->key_type), &type).code == KM_OK)
        return km_capability_of(type, feature ? feature : task->operation);
    return km_capability_of(NULL, task->operation);
}

static void start_task(km_handler_context *context, const km_worker_task *task, running_task *self) {
    *self = (running_task){.context = context, .task = task};
    if (task->request)
        km_pack(task->request, &self->encoded_request);
    if (task->version)
        km_pack(task->version, &self->encoded_version);
    self->version.record = km_buffer_span(&self->encoded_version);

    // A worker runs every task but an export or an operation off its serving thread.
    bool quick = task->operation == PB__TASK__TASK_EXPORT || km_operation_by_id(task->operation);
    self->job = (km_job){.finished = task_finished,
                         .before_retry = task->id_of_attempt ? renew_id : NULL,
                         .request = km_buffer_span(&self->encoded_request),
                         .version = task->version ? &self->version : NULL,
                         .deadline_us = context->deadline_us,
                         .cost_ns = quick ? EXPORT_COST_NS : GENERATION_COST_NS,
                         .reply_bytes = TASK_REPLY_BYTES,
                         .capability = capability_of(task),
                         .operation = (uint8_t)task->operation,
                         .cost_class = quick ? KM_COST_ASYMMETRIC : KM_COST_GENERATION};
    km_loop_handoff_start(&self->handoff, context->shared->loop, submit_task);
}

km_status km_worker_tasks_run(km_handler_context *context, const km_worker_task *tasks, size_t count,
                              void **responses) {
    if (!context->task_owner)
        return km_fail(KM_INTERNAL, "%s may not wait for a worker on its thread", context->method->name);
    if (count > KM_MAX_TASKS_AT_ONCE)
        km_panic("too many tasks were run at once");

    // From the first start to the last wait the loop's thread may use the arena, so this one must not.
    running_task running[KM_MAX_TASKS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        start_task(context, &tasks[i], &running[i]);

    km_status status = KM_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        km_loop_handoff_wait(&running[i].handoff);
        km_buffer_free(&running[i].encoded_request);
        km_buffer_free(&running[i].encoded_version);
        responses[i] = running[i].result;
        if (status.code == KM_OK)
            status = running[i].status;
    }
    return status;
}

km_status km_worker_task_run(km_handler_context *context, const km_worker_task *task, void *response) {
    void *result = NULL;
    KM_TRY(km_worker_tasks_run(context, task, 1, &result));
    if (task->response_type)
        memcpy(response, &result, sizeof result);
    return KM_SUCCESS;
}
