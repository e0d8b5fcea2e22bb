// The stages that every call passes: check, authenticate, limit. The call then goes to data_path.c or jwks_path.c,
// or is authorized and given to a handler. Each stage hands the call to the next, parks it until the database has
// answered, or ends it.
#include "coordinator/pipeline/pipeline.h"

#include "common/base/clock.h"
#include "common/base/name.h"
#include "coordinator/pipeline/authorize.h"
#include "coordinator/pipeline/data_path.h"
#include "coordinator/pipeline/finish.h"
#include "coordinator/pipeline/state.h"

// What a call is charged against --max-call-bytes, beyond its request.
enum { CALL_OVERHEAD_BYTES = 256 };

// A handler may deny a call too: a login, or the giving of a policy that the caller does not hold.
static void finish_handled(km_job *job, const km_status *status, km_span response) {
    if (status->code == KM_DENIED || status->code == KM_UNAUTHENTICATED)
        km_call_deny(km_call_of(job), *status);
    else
        km_call_finish(job, status, response);
}

static void enter_control_path(km_call *call) {
    call->job.finished = finish_handled;
    km_status status = call->method->scope == KM_SCOPE_KEY ? km_call_read_key_name(call) : KM_SUCCESS;
    if (status.code == KM_OK && call->principal)
        status = km_authorize(call, call->method->id);

    if (status.code == KM_OK)
        km_handler_runner_submit(call->pipeline->runner, call);
    else if (status.code == KM_DENIED)
        km_call_deny(call, status);
    else
        km_call_fail(call, status);
}

// An account may take half of the room that the others have left, so a flood never fills all of it.
static void admit(km_call *call, km_account *account) {
    km_pipeline *pipeline = call->pipeline;
    if (account->calls > 0 && (pipeline->calls + account->calls > pipeline->max_calls ||
                               pipeline->bytes + account->bytes > pipeline->max_bytes)) {
        km_call_fail(
            call, km_fail(KM_BUSY, "the coordinator is overloaded: too many calls are in flight; try again shortly"));
        return;
    }

    call->account = account;
    account->calls++;
    account->bytes += call->charged_bytes;

    if (call->method->kind == KM_KIND_DATA)
        km_data_path_enter(call);
    else if (call->method->id == KM_METHOD_GET_JWKS)
        km_jwks_path_enter(call);
    else
        enter_control_path(call);
}

static void continue_as(km_call *call, km_principal *principal) {
    const Pb__Token *token = principal->token;
    int64_t now_us = call->pipeline->loop->now_us;
    call->principal = principal;
    km_cached_hold(&principal->cached);
    principal->cached.used = true;

    if (principal->end_time && principal->end_time <= km_watcher_database_time(call->pipeline->watcher, now_us))
        km_call_deny(call, km_fail(KM_UNAUTHENTICATED, "the token has expired; get a new one"));
    else if (token->rate_limit && !km_rate_allows(&principal->account->rate, token->rate_limit, now_us))
        km_call_fail(call, km_fail(KM_BUSY, "the rate limit of %u calls a second is reached; try again shortly",
                                   token->rate_limit));
    else
        admit(call, principal->account);
}

void km_pipeline_resume_with_principal(km_job *job, const km_status *status, km_cached *value, bool fresh) {
    (void)fresh;
    km_pipeline *pipeline = km_call_of(job)->pipeline;
    if (value)
        continue_as(km_call_of(job), KM_CONTAINER(value, km_principal, cached));
    else if (status->code == KM_UNAUTHENTICATED || status->code == KM_DATA_LOSS)
        km_call_deny(km_call_of(job), km_status_as(KM_UNAUTHENTICATED, *status));
    else
        km_call_fail(km_call_of(job), *status);
    km_pipeline_end_burst(pipeline);
}

static KM_RESULT check_credentials(const km_call *call) {
    const km_caller *caller = call->caller;
    if (caller->asked_namespace.len > 0)
        KM_TRY(km_name_check(caller->asked_namespace, "namespace"));
    if (call->method->scope == KM_SCOPE_ANYONE)
        return KM_SUCCESS;
    if (caller->token.len == 0)
        return km_fail(KM_UNAUTHENTICATED, "the call has no token; set KEYMILL_TOKEN or log in");
    if (caller->token.len > KM_MAX_TOKEN_BYTES)
        return km_fail(KM_UNAUTHENTICATED, "the token is not valid: it is longer than %d bytes", KM_MAX_TOKEN_BYTES);
    return KM_SUCCESS;
}

static void find_principal(km_call *call) {
    km_caller *caller = call->caller;
    km_cache *principals = call->pipeline->principals;
    km_cached *cached = km_cache_get(principals, KM_SPAN(caller->token_hash));
    if (cached) {
        km_caller_remember_principal(caller, KM_CONTAINER(cached, km_principal, cached));
        continue_as(call, caller->principal);
        return;
    }

    km_status status = km_cache_look_up(principals, KM_SPAN(caller->token_hash), (uintptr_t)caller, &call->job);
    if (status.code != KM_OK)
        km_call_fail(call, status);
}

static void authenticate(km_call *call) {
    km_status status = check_credentials(call);
    if (status.code == KM_UNAUTHENTICATED)
        km_call_deny(call, status);
    else if (status.code != KM_OK)
        km_call_fail(call, status);
    else if (call->method->id == KM_METHOD_GET_JWKS)
        admit(call, call->pipeline->jwks_readers);
    else if (call->method->scope == KM_SCOPE_ANYONE)
        admit(call, call->pipeline->anonymous);
    else
        find_principal(call);
}

static void identify_caller(km_call *call) {
    km_principal *known = call->caller->principal;
    if (known && !known->cached.stale && call->method->scope != KM_SCOPE_ANYONE)
        continue_as(call, known);
    else
        authenticate(call);
}

void km_pipeline_resume_caught_up(km_job *job) {
    km_pipeline *pipeline = km_call_of(job)->pipeline;
    identify_caller(km_call_of(job));
    km_pipeline_end_burst(pipeline);
}

static KM_RESULT check_serving(const km_pipeline *pipeline) {
    KM_TRY(km_watcher_check(pipeline->watcher));
    if (!atomic_load_explicit(&pipeline->database->has_keys, memory_order_relaxed))
        return km_readiness_no_first_worker(pipeline);
    return KM_SUCCESS;
}

static KM_RESULT check_call(const km_call *call) {
    const km_pipeline *pipeline = call->pipeline;
    if (call->front_has_no_room)
        return km_call_no_room_for_frame();
    // A front feeds a batch in a few calls at a time, and one that it has begun is seen through.
    if (pipeline->closed && !call->in_batch)
        return km_fail(KM_UNAVAILABLE, "this coordinator is shutting down");
    KM_TRY(check_serving(pipeline));
    if (call->request.len > KM_MAX_REQUEST_BYTES)
        return km_fail(KM_INVALID, "the request is too large: %zu bytes, over the limit of %d", call->request.len,
                       KM_MAX_REQUEST_BYTES);
    if (call->idempotency_id.len > KM_MAX_IDEMPOTENCY_BYTES)
        return km_fail(KM_INVALID, "the idempotency id is over the limit of %d bytes", KM_MAX_IDEMPOTENCY_BYTES);
    if (call->key_id && !km_method_takes_key_id(call->method))
        return km_fail(KM_INVALID, "%s takes no key_id", call->method->name);
    if (pipeline->calls > pipeline->max_calls || pipeline->bytes > pipeline->max_bytes)
        return km_fail(KM_BUSY, "the coordinator is overloaded: its queues are full; try again shortly");
    return KM_SUCCESS;
}

void km_pipeline_prepare(km_call *call, int64_t now_us) {
    int64_t timeout_ms = call->timeout_ms ? KM_MIN(call->timeout_ms, KM_MAX_TIMEOUT_MS) : KM_DEFAULT_TIMEOUT_MS;
    // Copied, because GCC would zero a struct of this size with an instruction that is slow to start.
    static const km_job blank = {.finished = km_call_finish};
    call->job = blank;
    call->job.request = call->request;
    call->job.arrived_us = now_us;
    call->job.deadline_us = now_us + timeout_ms * KM_US_PER_MS;
    call->job.operation = (uint8_t)call->method->id;

    call->object_fault = KM_OBJECT_FAULT_NONE;
    call->principal = NULL;
    call->key = NULL;
    call->account = NULL;
    call->rewritten_request = NULL;
    call->key_name = (km_span){0};
    call->charged_bytes = (uint32_t)KM_MIN(call->request.len, KM_MAX_FRAME_BYTES) + CALL_OVERHEAD_BYTES;
}

void km_pipeline_enter(km_pipeline *pipeline, km_call *call) {
    call->pipeline = pipeline;
    pipeline->calls++;
    pipeline->bytes += call->charged_bytes;
    km_status status = check_call(call);
    if (status.code != KM_OK) {
        km_call_fail(call, status);
        return;
    }

    bool held_back = km_watcher_lease_ended(pipeline->watcher) && km_catch_up_hold(&pipeline->catch_up, &call->job);
    if (!held_back)
        identify_caller(call);
}

void km_pipeline_end_burst(km_pipeline *pipeline) {
    km_data_path_find_keys(pipeline);
}
