#include "coordinator/control/runner.h"

#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "coordinator/call/caller.h"
#include "coordinator/control/context/control_call.h"
#include "coordinator/control/login_queue.h"

// Calls that wait for a worker have threads of their own. Those hold no connection meanwhile, and cost little.
enum { THREADS = 8, WORKER_TASK_THREADS = 32 };
// An account has this many calls of each class running at most.
enum { TURNS_PER_CLASS = 2, LOGINS_AT_ONCE = 2 };
enum { HOUSEKEEPING_PERIOD_MS = 1000 };

struct km_control_runner {
    km_control_runner_config config;
    km_database_threads *threads, *worker_task_threads, *housekeeping_thread;
    km_control_call *running, *housekeeping;
    km_account *waiting;
    km_fair_queue logins;
    unsigned logins_running;
    km_status housekeeping_trouble;
    km_timer start, tick, housekeeping_tick;
};

static km_control_class class_of(const km_method *method) {
    switch (method->id) {
    case KM_METHOD_CREATE_KEY:
    case KM_METHOD_ROTATE_KEY:
    case KM_METHOD_IMPORT_KEY:
    case KM_METHOD_IMPORT_KEY_VERSION:
    case KM_METHOD_EXPORT_KEY:
    case KM_METHOD_LIST_CARDS:
        return KM_CONTROL_WORKER_TASK;
    default:
        return method->kind == KM_KIND_READ ? KM_CONTROL_READ : KM_CONTROL_CHANGE;
    }
}

static km_control_call *new_control_call(km_control_runner *runner) {
    km_control_call *self = KM_NEW(km_control_call);
    self->runner = runner;
    self->parts = &runner->config;
    self->since_revision = km_watcher_describe(runner->config.watcher).revision;
    self->control = (km_control){.arena = &self->task.arena,
                                 .options = runner->config.options,
                                 .namespace = KM_DEFAULT_NAMESPACE,
                                 .address = "",
                                 .identity = "",
                                 .start_time = km_watcher_database_time(runner->config.watcher),
                                 .call = self};
    return self;
}

static void free_control_call(km_control_call *self) {
    if (self->principal)
        km_cached_drop(&self->principal->cached);
    km_buffer_free(&self->response);
    km_arena_free(&self->task.arena);
    free(self);
}

// Else a stolen token could queue minutes of changes, which would go on after its revocation. A token's namespace and
// the names of its policies never change, so only its existence and their rules need a second look.
static KM_RESULT authorize_again(const km_control_call *self) {
    const km_control *control = &self->control;
    const km_method *method = control->method;
    void *row = NULL;
    KM_TRY(
        km_principal_read(control->store, (km_span){control->token_hash, KM_TOKEN_HASH_BYTES}, control->arena, &row));
    const km_token_record *record = row;
    km_grants grants = km_grants_compile(record->token, record->policies, record->policy_count, control->arena);
    bool allowed = method->scope == KM_SCOPE_KEY
                       ? km_grants_allow_key(&grants, method->id, self->key_name)
                       : method->scope == KM_SCOPE_SELF || km_grants_allow(&grants, method->id);
    return allowed ? KM_SUCCESS
                   : km_fail(KM_DENIED, "permission denied: the token's policies no longer grant '%s'", method->grant);
}

static KM_RESULT run_handler(km_database_task *task, km_store *store) {
    km_control_call *self = KM_CONTAINER(task, km_control_call, task);
    km_control *control = &self->control;
    km_handler *handler = km_handler_of(control->method->id);
    if (!handler)
        return km_fail(KM_UNSUPPORTED, "this coordinator does not have the method %s", control->method->name);
    if (control->deadline_us <= km_now_us())
        return km_fail(KM_DEADLINE, "the deadline passed while waiting for the database");
    control->store = store;
    if (self->principal_was_stale)
        KM_TRY(authorize_again(self));
    void *request = NULL, *response = km_pb_new(control->arena, control->method->response);
    KM_TRY(km_unpack_strict(control->method->request, control->request, control->arena, &request));
    KM_TRY(handler(control, request, response));
    km_pack(response, &self->response);
    // This tells our caches of the change, and whether there are other coordinators to wait for. Should it fail, the
    // watcher's next poll does both.
    if (control->method->kind == KM_KIND_CHANGE &&
        km_store_poll(store, self->parts->coordinator_id, self->since_revision, control->arena, &self->changes).code !=
            KM_OK)
        self->changes = (km_changes){0};
    if (self->response.len > KM_MAX_FRAME_BYTES - KM_KIB(1))
        return km_fail(KM_OUT_OF_RANGE, "the response would be over the limit of %d bytes; ask for less",
                       KM_MAX_FRAME_BYTES);
    return KM_SUCCESS;
}

static void handler_is_done(km_database_task *task) {
    km_control_call *self = KM_CONTAINER(task, km_control_call, task);
    km_control_runner *runner = self->runner;
    DL_DELETE(runner->running, self);
    self->account->control[self->call_class].running--;
    runner->logins_running -= !self->principal;
    km_timer_soon(&runner->start);
    km_watcher_catch_up(runner->config.watcher, &self->changes);
    if (task->status.code == KM_INTERNAL || task->status.code == KM_DATA_LOSS)
        km_log(KM_LOG_ERROR, "a call failed", "method", self->control.method->name, "cause", task->status.message);
    if (self->call && task->status.code == KM_OK && self->control.method->kind == KM_KIND_CHANGE)
        km_acknowledgements_add(runner->config.acknowledgements, &self->call->job, self->changes.revision,
                                &self->response);
    else if (self->call && task->status.code == KM_OK)
        self->call->job.finished(&self->call->job, &task->status, km_buffer_span(&self->response));
    else if (self->call)
        km_job_fail(&self->call->job, task->status);
    free_control_call(self);
}

static void start_call(km_control_runner *runner, km_call *call) {
    km_control_call *self = new_control_call(runner);
    km_control *control = &self->control;
    const km_caller *caller = call->caller;
    self->task.run = run_handler;
    self->task.done = handler_is_done;
    self->call = call;
    self->account = call->account;
    self->call_class = class_of(call->method);
    self->principal = call->principal;
    if (self->principal) {
        km_cached_hold(&self->principal->cached);
        self->principal_was_stale = self->principal->cached.stale;
        self->key_name = km_arena_copy(control->arena, call->key_name);
        control->token = self->principal->token;
        control->token_hash = km_arena_copy(control->arena, KM_SPAN(caller->token_hash)).data;
    }
    // A call about the caller's own token acts where that token lives, whatever namespace it names.
    bool about_self = self->principal && call->method->scope == KM_SCOPE_SELF;
    control->method = call->method;
    control->namespace = km_arena_text(control->arena, about_self ? self->principal->namespace
                                                                  : km_caller_namespace(caller, call->principal));
    control->address = km_arena_text(control->arena, km_span_of(caller->address));
    control->identity = km_arena_text(control->arena, km_span_of(caller->identity));
    control->request = km_arena_copy(control->arena, call->request);
    control->idempotency_id = km_arena_copy(control->arena, call->idempotency_id);
    control->deadline_us = call->job.deadline_us;
    self->account->control[self->call_class].running++;
    runner->logins_running += !self->principal;
    DL_APPEND(runner->running, self);
    km_database_threads_submit(
        self->call_class == KM_CONTROL_WORKER_TASK ? runner->worker_task_threads : runner->threads, &self->task);
}

static bool has_waiting(const km_account *account) {
    for (int i = 0; i < KM_CONTROL_CLASSES; i++)
        if (account->control[i].waiting.head)
            return true;
    return false;
}

static void start_calls(void *context) {
    km_control_runner *runner = context;
    km_account *account, *following;
    DL_FOREACH_SAFE(runner->waiting, account, following) {
        for (int i = 0; i < KM_CONTROL_CLASSES; i++)
            while (account->control[i].running < TURNS_PER_CLASS && account->control[i].waiting.head)
                start_call(runner, KM_CONTAINER(km_job_list_pop(&account->control[i].waiting), km_call, job));
        if (!has_waiting(account))
            DL_DELETE(runner->waiting, account);
    }
    while (runner->logins_running < LOGINS_AT_ONCE && runner->logins.count > 0)
        start_call(runner, km_login_queue_pop(&runner->logins));
}

void km_control_runner_submit(km_control_runner *runner, km_call *call) {
    km_timer_soon(&runner->start);
    if (!call->principal) {
        km_status status = km_login_queue_push(&runner->logins, call);
        if (status.code != KM_OK)
            km_job_fail(&call->job, status);
        return;
    }
    km_account *account = call->account;
    if (!has_waiting(account))
        DL_APPEND(runner->waiting, account);
    km_job_list_push(&account->control[class_of(call->method)].waiting, &call->job);
}

static void expire_calls(void *context) {
    km_control_runner *runner = context;
    int64_t now_us = runner->tick.loop->now_us;
    km_job_list abandoned = {0}, undecided = {0};
    km_account *account, *following;
    DL_FOREACH_SAFE(runner->waiting, account, following) {
        for (int i = 0; i < KM_CONTROL_CLASSES; i++)
            km_job_list_sift(&account->control[i].waiting, now_us, &abandoned);
        if (!has_waiting(account))
            DL_DELETE(runner->waiting, account);
    }
    km_fair_queue_sift(&runner->logins, now_us, &abandoned);
    for (km_control_call *each = runner->running; each; each = each->next) {
        // A key can take a worker seconds, so one that nobody waits for any more is not begun.
        if (each->generation && each->call && each->call->job.cancelled)
            each->generation->cancelled = true;
        if (each->call && each->control.deadline_us <= now_us) {
            km_job_list_push(each->control.method->kind == KM_KIND_CHANGE ? &undecided : &abandoned, &each->call->job);
            each->call = NULL;
        }
    }
    km_job_list_abandon(&abandoned, "the database");
    if (undecided.head)
        km_job_list_fail(
            &undecided,
            km_fail(KM_DEADLINE, "the deadline passed while the change was under way; it may yet take effect"));
}

static KM_RESULT run_housekeeping(km_database_task *task, km_store *store) {
    km_control *control = &KM_CONTAINER(task, km_control_call, task)->control;
    control->store = store;
    return km_housekeeping_run(control);
}

static void housekeeping_is_done(km_database_task *task) {
    km_control_call *self = KM_CONTAINER(task, km_control_call, task);
    km_control_runner *runner = self->runner;
    if (task->status.code != KM_OK && strcmp(task->status.message, runner->housekeeping_trouble.message) != 0)
        km_log(KM_LOG_WARNING, "housekeeping failed, and will be tried again", "cause", task->status.message);
    runner->housekeeping_trouble = task->status;
    runner->housekeeping = NULL;
    free_control_call(self);
}

static void start_housekeeping(void *context) {
    km_control_runner *runner = context;
    if (runner->housekeeping || !atomic_load(&runner->config.database->has_keys) ||
        !km_watcher_describe(runner->config.watcher).reachable)
        return;
    km_control_call *self = runner->housekeeping = new_control_call(runner);
    self->task.run = run_housekeeping;
    self->task.done = housekeeping_is_done;
    self->control.deadline_us = runner->tick.loop->now_us + KM_MAX_TIMEOUT_MS * KM_US_PER_MS;
    km_database_threads_submit(runner->housekeeping_thread, &self->task);
}

km_status km_control_runner_start(const km_control_runner_config *config, km_control_runner **out) {
    km_control_runner *runner = *out = KM_NEW(km_control_runner);
    km_loop *loop = config->database->loop;
    runner->config = *config;
    km_timer_init(&runner->start, loop, start_calls, runner);
    km_timer_init(&runner->tick, loop, expire_calls, runner);
    km_timer_init(&runner->housekeeping_tick, loop, start_housekeeping, runner);
    km_timer_repeat(&runner->tick, KM_TICK_MS);
    km_timer_repeat(&runner->housekeeping_tick, HOUSEKEEPING_PERIOD_MS);
    KM_TRY(km_database_threads_start(config->database, 1, &runner->housekeeping_thread));
    KM_TRY(km_database_threads_start(config->database, WORKER_TASK_THREADS, &runner->worker_task_threads));
    return km_database_threads_start(config->database, THREADS, &runner->threads);
}
