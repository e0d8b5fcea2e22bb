// What handlers ask of the rest of the coordinator. They run on database threads; a `visit` crosses to the loop's
// thread and back while the handler waits, so it may live on the handler's stack and use its arena.
#include <semaphore.h>

#include "coordinator/control/context/control_call.h"

// Generation is so slow that each job fills a frame.
enum { GENERATION_COST_NS = 10 * 1000 * 1000, EXPORT_COST_NS = 500 * 1000, TASK_REPLY_BYTES = 16 * 1024 };

typedef struct {
    km_post post;
    sem_t over;
    km_control *control;
    const km_worker_task *task;
    km_job job;
    km_job_version version;
    km_buffer encoded_request, encoded_version;
    km_status status;
    void *result;
} visit;

static void start_visit(visit *self, void (*on_loop)(km_post *post)) {
    self->post.run = on_loop;
    sem_init(&self->over, 0, 0);
    km_loop_post(self->control->call->parts->database->loop, &self->post);
}

static void await_visit(visit *self) {
    while (sem_wait(&self->over) != 0)
        continue;
    sem_destroy(&self->over);
}

bool km_control_allows(const km_control *control, km_method_id method, const char *key) {
    const km_principal *principal = control->call->principal;
    return principal && km_grants_allow_key(&principal->grants, method, km_span_of(key));
}

bool km_control_is_admin(const km_control *control) {
    return control->call->principal && control->call->principal->grants.admin;
}

static void task_finished(km_job *job, const km_status *status, km_span response) {
    visit *self = KM_CONTAINER(job, visit, job);
    self->control->call->generation = NULL;
    self->status = *status;
    if (status->code == KM_OK && self->task->response_type)
        self->status = km_unpack(self->task->response_type, response, self->control->arena, &self->result);
    sem_post(&self->over);
}

static void submit_task(km_post *post) {
    visit *self = KM_CONTAINER(post, visit, post);
    km_control_call *call = self->control->call;
    const km_worker_task *task = self->task;
    const char *group = task->group ? task->group : "";
    km_pool *pool = km_dispatcher_find_pool(call->parts->dispatcher, task->backend, group);
    if (task->operation == PB__TASK__TASK_GENERATE)
        call->generation = &self->job;
    self->job.arrived_us = call->parts->database->loop->now_us;
    km_status status = !pool             ? km_no_worker(task->backend, group)
                       : task->worker_id ? km_pool_submit_to(pool, task->worker_id, &self->job)
                                         : km_pool_submit(pool, (uintptr_t)call->account, &self->job, INT64_MAX);
    if (status.code != KM_OK)
        km_job_fail(&self->job, status);
}

static void start_task(km_control *control, const km_worker_task *task, visit *self) {
    *self = (visit){.control = control, .task = task};
    if (task->request)
        km_pack(task->request, &self->encoded_request);
    if (task->version)
        km_pack(task->version, &self->encoded_version);
    self->version.record = km_buffer_span(&self->encoded_version);
    // A worker runs every task but an export off its serving thread.
    bool quick = task->operation == PB__TASK__TASK_EXPORT;
    self->job = (km_job){.finished = task_finished,
                         .request = km_buffer_span(&self->encoded_request),
                         .version = task->version ? &self->version : NULL,
                         .deadline_us = control->deadline_us,
                         .cost_ns = quick ? EXPORT_COST_NS : GENERATION_COST_NS,
                         .reply_bytes = TASK_REPLY_BYTES,
                         .operation = (uint8_t)task->operation,
                         .cost_class = quick ? KM_COST_ASYMMETRIC : KM_COST_GENERATION};
    start_visit(self, submit_task);
}

km_status km_control_run_tasks(km_control *control, const km_worker_task *tasks, size_t count, void **responses) {
    if (control->method && control->call->call_class != KM_CONTROL_WORKER_TASK)
        return km_fail(KM_INTERNAL, "%s may not wait for a worker on its thread", control->method->name);
    if (count > KM_MAX_TASKS_AT_ONCE)
        km_panic("too many tasks were run at once");
    // From the first start to the last wait the loop's thread may use the arena, so this one must not.
    visit visits[KM_MAX_TASKS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        start_task(control, &tasks[i], &visits[i]);
    km_status status = KM_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        await_visit(&visits[i]);
        km_buffer_free(&visits[i].encoded_request);
        km_buffer_free(&visits[i].encoded_version);
        responses[i] = visits[i].result;
        if (status.code == KM_OK)
            status = visits[i].status;
    }
    return status;
}

km_status km_control_run_task(km_control *control, const km_worker_task *task, void *response) {
    void *result = NULL;
    KM_TRY(km_control_run_tasks(control, task, 1, &result));
    if (task->response_type)
        memcpy(response, &result, sizeof result);
    return KM_SUCCESS;
}

static void take_view(km_post *post) {
    visit *self = KM_CONTAINER(post, visit, post);
    const km_viewer *viewer = &self->control->call->parts->viewer;
    self->result = viewer->describe(viewer->context, self->control->arena);
    sem_post(&self->over);
}

Pb__GetClusterStatusResponse *km_control_local_view(km_control *control) {
    visit self = {.control = control};
    start_visit(&self, take_view);
    await_visit(&self);
    return self.result;
}
