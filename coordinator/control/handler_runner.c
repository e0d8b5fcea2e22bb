// run_handler, run_issuer_task and run_housekeeping, with what they call, run on database threads. All else runs on the
// loop's thread.
#include "coordinator/control/handler_runner.h"

#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/tls/certificate.h"
#include "coordinator/access/decision.h"
#include "coordinator/cache/principal.h"
#include "coordinator/call/caller.h"
#include "coordinator/control/cards/copies.h"
#include "coordinator/control/context/worker_task.h"
#include "coordinator/control/handler_table.h"
#include "coordinator/control/housekeeping.h"
#include "coordinator/control/issuer_gate.h"
#include "coordinator/control/login/endpoint_cache.h"
#include "coordinator/control/login/refresher.h"
#include "coordinator/control/login/state.h"
#include "coordinator/control/login_queue.h"
#include "store/tokens.h"

// Calls that wait for a worker have threads of their own, and so have those that wait for an issuer. They hold no
// connection meanwhile.
enum { THREADS = 8, WORKER_TASK_THREADS = 32 };
// An account has this many calls of each class running at most.
enum { TURNS_PER_CLASS = 2, LOGINS_AT_ONCE = 2 };
// A login that would pause when this many have gets its failure at once.
enum { MAX_PAUSED_LOGINS = 256 };
enum { HOUSEKEEPING_PERIOD_MS = 1000 };

// The database task that runs one handler, or one round of housekeeping. It owns a copy of, or a reference to, all that
// the handler reads. So the call can be answered at its deadline, and freed, while the handler still waits for the
// database. The task itself is freed only when its thread has handed it back to the loop.
typedef struct handler_task {
    km_database_task task;
    km_handler_runner *runner;
    km_handler_context context;

    // Only the loop's thread uses these.
    km_call *call;           // NULL once it has been answered, and in housekeeping.
    km_principal *principal; // A counted reference, which keeps the token, grants and account alive. NULL in Login.
    km_account *account;
    km_handler_class call_class;
    km_worker_task_owner task_owner;
    km_issuer_place *issuer_place; // While its issuer task runs.
    struct handler_task *prev, *next;

    // The database thread reads these.
    bool principal_was_stale; // Its token may have ended, or its policies changed, while the call waited for its turn.
    km_span key_name;         // The key that the call was authorized for.
    int64_t since_revision;

    // The database thread writes these.
    km_buffer response;
    km_changes changes;
} handler_task;

struct km_handler_runner {
    km_handler_runner_config config;
    km_handler_shared shared;
    km_survey_schedule survey_schedule;

    km_database_threads *threads, *worker_task_threads, *issuer_threads, *issuer_write_threads;
    km_issuer_gate issuer_gate;
    handler_task *running;
    km_account *waiting; // The accounts that have calls waiting for a turn.
    km_fair_queue logins;
    unsigned logins_running;
    handler_task *paused; // Logins that wait to be run once more. They hold no thread and no turn.
    unsigned paused_count;
    km_timer start_timer, expiry_timer;

    km_database_threads *housekeeping_thread;
    km_housekeeping housekeeping; // Only that thread uses it.
    bool housekeeping_is_running;
    km_status last_housekeeping_status;
    km_timer housekeeping_timer;
};

static km_handler_class class_of(const km_method *method) {
    const km_handler *handler = km_handler_of(method);
    if (handler && handler->waits_for_worker)
        return KM_HANDLER_WORKER_TASK;
    if (handler && handler->waits_for_issuer)
        return KM_HANDLER_ISSUER_FETCH;
    return method->kind == KM_KIND_READ ? KM_HANDLER_READ : KM_HANDLER_CHANGE;
}

static handler_task *new_handler_task(km_handler_runner *runner) {
    handler_task *self = KM_NEW(handler_task);
    self->runner = runner;
    self->since_revision = km_watcher_describe(runner->config.watcher).revision;
    self->context = (km_handler_context){.shared = &runner->shared,
                                         .options = runner->config.options,
                                         .arena = &self->task.arena,
                                         .start_time = km_watcher_database_time(runner->config.watcher, km_now_us()),
                                         .namespace = KM_DEFAULT_NAMESPACE,
                                         .address = "",
                                         .identity = ""};
    return self;
}

static void free_handler_task(handler_task *self) {
    if (self->principal)
        km_cached_drop(&self->principal->cached);
    km_buffer_free(&self->response);
    km_arena_free(&self->task.arena);
    free(self);
}

// Without this, a stolen token could queue minutes of changes, which would go on after its revocation. A token's
// namespace and the names of its policies never change, so only its validity and their rules need a second look.
static KM_RESULT authorize_again(handler_task *self) {
    km_handler_context *context = &self->context;
    void *row = NULL;
    KM_TRY(
        km_principal_read(context->store, (km_span){context->token_hash, KM_TOKEN_HASH_BYTES}, context->arena, &row));

    const km_token_record *record = row;
    if (km_token_has_ended(record, context->start_time))
        return km_fail(KM_UNAUTHENTICATED, "the token has expired; get a new one");

    // A handler may check further grants, and must go by the new rules too.
    km_grants *grants = KM_ARENA_NEW(context->arena, km_grants, 1);
    *grants = km_grants_compile(record->token, record->policies, record->policy_count, context->arena);
    context->grants = grants;
    km_actor actor = km_actor_of(grants, record->token->namespace_, context->namespace);
    if (km_decide(actor, context->method->id, context->method->scope, self->key_name) != KM_DECISION_ALLOWED)
        return km_fail(KM_DENIED, "permission denied: the token's policies no longer grant '%s'",
                       context->method->grant);
    return KM_SUCCESS;
}

// This tells our caches of the change, and whether there are other coordinators to wait for. Should it fail, the
// watcher's next poll does both.
static void read_changes(handler_task *self) {
    km_status status = km_store_poll(self->context.store, self->runner->config.coordinator_id, self->since_revision,
                                     self->context.arena, &self->changes);
    if (status.code != KM_OK)
        self->changes = (km_changes){0};
}

static KM_RESULT run_handler(km_database_task *task, km_store *store) {
    handler_task *self = KM_CONTAINER(task, handler_task, task);
    km_handler_context *context = &self->context;
    if (!context->handler)
        return km_fail(KM_UNSUPPORTED, "this coordinator does not have the method %s", context->method->name);
    if (context->deadline_us <= km_now_us())
        return km_fail(KM_DEADLINE, "the deadline passed while waiting for the database");
    context->store = store;
    if (self->principal_was_stale)
        KM_TRY(authorize_again(self));

    void *request = NULL;
    void *response = km_pb_new(context->arena, context->method->response);
    KM_TRY(km_unpack_strict(context->method->request, context->request, context->arena, &request));
    KM_TRY(km_handler_run(context, request, response));
    km_pack(response, &self->response);

    if (context->method->kind == KM_KIND_CHANGE)
        read_changes(self);
    if (self->response.len > KM_MAX_FRAME_BYTES - KM_KIB(1))
        return km_fail(KM_OUT_OF_RANGE, "the response would be over the limit of %d bytes; ask for less",
                       KM_MAX_FRAME_BYTES);
    return KM_SUCCESS;
}

static void answer_call(handler_task *self) {
    km_job *job = &self->call->job;
    self->call->object_fault = self->context.object_fault;
    if (self->task.status.code != KM_OK)
        km_job_fail(job, self->task.status);
    else if (self->context.method->kind == KM_KIND_CHANGE)
        km_acknowledgements_add(self->runner->config.acknowledgements, job, self->changes.revision, &self->response);
    else
        job->finished(job, &self->task.status, km_buffer_span(&self->response));
}

static void pause_login(handler_task *self) {
    DL_APPEND(self->runner->paused, self);
    self->runner->paused_count++;
}

static KM_RESULT run_issuer_task(km_database_task *task, km_store *store) {
    (void)store;
    km_issuer_task *issuer_task = KM_CONTAINER(task, handler_task, task)->context.issuer_task;
    return issuer_task->run(issuer_task);
}

static void issuer_task_is_done(km_database_task *task) {
    handler_task *self = KM_CONTAINER(task, handler_task, task);
    DL_DELETE(self->runner->running, self);
    km_issuer_gate_leave(&self->issuer_place);
    if (!self->call) {
        free_handler_task(self);
        return;
    }

    self->context.issuer_task->has_run = true;
    self->context.issuer_task->status = task->status;
    // MAX_PAUSED_LOGINS does not apply: the login waits only for a turn, and its code cannot be used again.
    pause_login(self);
    km_timer_soon(&self->runner->start_timer);
}

// The login holds no turn meanwhile. It counts as running, so that it is answered at its deadline.
static KM_RESULT start_issuer_task(handler_task *self) {
    km_handler_runner *runner = self->runner;
    KM_TRY(km_issuer_gate_enter(&runner->issuer_gate, self->context.issuer_task->issuer,
                                km_caller_host(self->call->caller), km_now_us(), &self->issuer_place));
    self->task.run = run_issuer_task;
    self->task.done = issuer_task_is_done;
    DL_APPEND(runner->running, self);
    km_database_threads_submit(runner->issuer_threads, &self->task);
    return KM_SUCCESS;
}

static void handler_is_done(km_database_task *task) {
    handler_task *self = KM_CONTAINER(task, handler_task, task);
    km_handler_runner *runner = self->runner;
    DL_DELETE(runner->running, self);
    self->account->handlers[self->call_class].running--;
    if (!self->principal)
        runner->logins_running--;
    km_timer_soon(&runner->start_timer);

    if (self->context.issuer_task && !self->context.issuer_task->has_run && self->call) {
        km_status started = start_issuer_task(self);
        if (started.code == KM_OK)
            return;
        task->status = started;
    }
    if (self->context.pause.counter && self->call && !self->principal && runner->paused_count < MAX_PAUSED_LOGINS) {
        pause_login(self);
        return;
    }

    km_watcher_catch_up(runner->config.watcher, &self->changes);
    if (task->status.code == KM_INTERNAL || task->status.code == KM_DATA_LOSS)
        km_log(KM_LOG_ERROR, "a call failed", "method", self->context.method->name, "cause", task->status.message);
    if (self->call)
        answer_call(self);
    free_handler_task(self);
}

static km_span namespace_of(const km_call *call) {
    // A call about the caller's own token acts where that token lives, whatever namespace it names.
    if (call->principal && call->method->scope == KM_SCOPE_SELF)
        return call->principal->namespace;
    return km_caller_namespace(call->caller, call->principal);
}

static void copy_call(handler_task *self, const km_call *call) {
    km_handler_context *context = &self->context;
    context->method = call->method;
    context->handler = km_handler_of(call->method);
    context->namespace = km_arena_text(context->arena, namespace_of(call));
    context->named_namespace = km_arena_text(context->arena, km_caller_namespace(call->caller, call->principal));
    context->address = km_arena_text(context->arena, km_span_of(call->caller->address));
    context->identity = km_arena_text(context->arena, km_span_of(call->caller->identity));
    if (call->caller->kmip_certificate)
        context->kmip_certificate = memcpy(KM_ARENA_NEW(context->arena, km_certificate_identity, 1),
                                           call->caller->kmip_certificate, sizeof(km_certificate_identity));
    context->request = km_arena_copy(context->arena, call->request);
    context->idempotency_id = km_arena_copy(context->arena, call->idempotency_id);
    if (call->key_id)
        context->key_id = km_arena_copy(context->arena, (km_span){call->key_id, KM_ID_BYTES});
    context->deadline_us = call->job.deadline_us;
    if (!call->principal)
        return;

    self->principal = call->principal;
    km_cached_hold(&self->principal->cached);
    int64_t end_time = self->principal->end_time;
    self->principal_was_stale = self->principal->cached.stale || (end_time && end_time <= context->start_time);
    self->key_name = km_arena_copy(context->arena, call->key_name);
    context->token = self->principal->token;
    context->token_hash = km_arena_copy(context->arena, KM_SPAN(call->caller->token_hash)).data;
    context->grants = &self->principal->grants;
}

static km_database_threads *threads_for(const km_handler_runner *runner, km_handler_class call_class) {
    if (call_class == KM_HANDLER_WORKER_TASK)
        return runner->worker_task_threads;
    return call_class == KM_HANDLER_ISSUER_FETCH ? runner->issuer_write_threads : runner->threads;
}

static void start_call(km_handler_runner *runner, km_call *call) {
    handler_task *self = new_handler_task(runner);
    self->task.run = run_handler;
    self->task.done = handler_is_done;
    self->call = call;
    self->account = call->account;
    self->call_class = class_of(call->method);
    copy_call(self, call);

    self->account->handlers[self->call_class].running++;
    if (!self->principal)
        runner->logins_running++;
    DL_APPEND(runner->running, self);

    if (self->call_class == KM_HANDLER_WORKER_TASK) {
        self->task_owner.queue_owner = (uintptr_t)self->account;
        self->context.task_owner = &self->task_owner;
    }
    km_database_threads_submit(threads_for(runner, self->call_class), &self->task);
}

// One that has reached its deadline is answered by the second run, which then does nothing.
static void resume_logins(km_handler_runner *runner) {
    handler_task *self, *following;
    DL_FOREACH_SAFE(runner->paused, self, following) {
        km_handler_context *context = &self->context;
        bool waits = context->pause.counter && *context->pause.counter == context->pause.seen &&
                     km_now_us() < KM_MIN(context->pause.until_us, context->deadline_us);
        if (waits || runner->logins_running >= LOGINS_AT_ONCE)
            continue;
        DL_DELETE(runner->paused, self);
        runner->paused_count--;
        context->was_paused = context->pause.counter != NULL;
        context->pause = (km_handler_pause){0};
        self->task.run = run_handler;
        self->task.done = handler_is_done;

        self->account->handlers[self->call_class].running++;
        runner->logins_running++;
        DL_APPEND(runner->running, self);
        km_database_threads_submit(runner->threads, &self->task);
    }
}

static bool has_waiting(const km_account *account) {
    for (int i = 0; i < KM_HANDLER_CLASSES; i++)
        if (account->handlers[i].waiting.head)
            return true;
    return false;
}

static void start_calls(void *context) {
    km_handler_runner *runner = context;
    km_account *account, *following;
    DL_FOREACH_SAFE(runner->waiting, account, following) {
        for (int i = 0; i < KM_HANDLER_CLASSES; i++)
            while (account->handlers[i].running < TURNS_PER_CLASS && account->handlers[i].waiting.head)
                start_call(runner, KM_CONTAINER(km_job_list_pop(&account->handlers[i].waiting), km_call, job));
        if (!has_waiting(account))
            DL_DELETE(runner->waiting, account);
    }

    resume_logins(runner);
    while (runner->logins_running < LOGINS_AT_ONCE && runner->logins.count > 0)
        start_call(runner, km_login_queue_pop(&runner->logins));
}

void km_handler_runner_submit(km_handler_runner *runner, km_call *call) {
    km_timer_soon(&runner->start_timer);
    if (!call->principal) {
        km_status status = km_login_queue_push(&runner->logins, call);
        if (status.code != KM_OK)
            km_job_fail(&call->job, status);
        return;
    }

    km_account *account = call->account;
    if (!has_waiting(account))
        DL_APPEND(runner->waiting, account);
    km_job_list_push(&account->handlers[class_of(call->method)].waiting, &call->job);
}

static void take_expired_waiting(km_handler_runner *runner, int64_t now_us, km_job_list *expired) {
    km_account *account, *following;
    DL_FOREACH_SAFE(runner->waiting, account, following) {
        for (int i = 0; i < KM_HANDLER_CLASSES; i++)
            km_job_list_take_abandoned(&account->handlers[i].waiting, now_us, expired);
        if (!has_waiting(account))
            DL_DELETE(runner->waiting, account);
    }
    km_fair_queue_take_abandoned(&runner->logins, now_us, expired);
}

// A running handler cannot be stopped. Its call is answered without it, and the handler's result is dropped.
static void expire_calls(void *context) {
    km_handler_runner *runner = context;
    int64_t now_us = runner->shared.loop->now_us;
    km_job_list abandoned = {0}, undecided = {0};
    take_expired_waiting(runner, now_us, &abandoned);
    resume_logins(runner);

    for (handler_task *each = runner->running; each; each = each->next) {
        if (!each->call)
            continue;
        // A key can take a worker seconds, so one that nobody waits for any more is not begun.
        if (each->task_owner.generation && each->call->job.cancelled)
            each->task_owner.generation->cancelled = true;
        if (each->context.deadline_us <= now_us) {
            bool is_change = each->context.method->kind == KM_KIND_CHANGE;
            km_job_list_push(is_change ? &undecided : &abandoned, &each->call->job);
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
    handler_task *self = KM_CONTAINER(task, handler_task, task);
    self->context.store = store;
    return km_housekeeping_run(&self->runner->housekeeping, &self->context);
}

static void housekeeping_is_done(km_database_task *task) {
    handler_task *self = KM_CONTAINER(task, handler_task, task);
    km_handler_runner *runner = self->runner;
    if (task->status.code != KM_OK && strcmp(task->status.message, runner->last_housekeeping_status.message) != 0)
        km_log(KM_LOG_WARNING, "housekeeping failed, and will be tried again", "cause", task->status.message);
    runner->last_housekeeping_status = task->status;
    runner->housekeeping_is_running = false;
    free_handler_task(self);
}

static void start_housekeeping(void *context) {
    km_handler_runner *runner = context;
    if (runner->housekeeping_is_running || !atomic_load(&runner->config.database->has_keys) ||
        !km_watcher_describe(runner->config.watcher).reachable)
        return;

    handler_task *self = new_handler_task(runner);
    self->task.run = run_housekeeping;
    self->task.done = housekeeping_is_done;
    self->context.deadline_us = runner->shared.loop->now_us + KM_MAX_TIMEOUT_MS * KM_US_PER_MS;
    self->context.task_owner = &self->task_owner;
    runner->housekeeping_is_running = true;
    km_database_threads_submit(runner->housekeeping_thread, &self->task);
}

km_status km_handler_runner_start(const km_handler_runner_config *config, km_handler_runner **out) {
    km_handler_runner *runner = KM_NEW(km_handler_runner);
    km_loop *loop = config->database->loop;
    runner->config = *config;
    runner->issuer_gate.place_count = km_descriptors_issuer_tasks();
    runner->shared = (km_handler_shared){.loop = loop,
                                         .dispatcher = config->dispatcher,
                                         .viewer = config->viewer,
                                         .logins = km_login_state_new(),
                                         .endpoints = km_endpoint_cache_new(),
                                         .survey_schedule = &runner->survey_schedule};
    *out = runner;

    km_timer_init(&runner->start_timer, loop, start_calls, runner);
    km_timer_init(&runner->expiry_timer, loop, expire_calls, runner);
    km_timer_init(&runner->housekeeping_timer, loop, start_housekeeping, runner);
    km_timer_repeat(&runner->expiry_timer, KM_TICK_MS);
    km_timer_repeat(&runner->housekeeping_timer, HOUSEKEEPING_PERIOD_MS);

    KM_TRY(km_refresher_start(config->database, &runner->start_timer, &runner->shared.refresher));
    KM_TRY(km_database_threads_start(config->database, 1, &runner->housekeeping_thread));
    KM_TRY(km_database_threads_start(config->database, WORKER_TASK_THREADS, &runner->worker_task_threads));
    KM_TRY(km_database_threads_start(config->database, KM_MAX_ISSUER_TASKS, &runner->issuer_threads));
    KM_TRY(km_database_threads_start(config->database, km_descriptors_issuer_writes(), &runner->issuer_write_threads));
    return km_database_threads_start(config->database, THREADS, &runner->threads);
}

int64_t km_handler_runner_failing_issuers(const km_handler_runner *runner) {
    return km_refresher_failing(runner->shared.refresher);
}
