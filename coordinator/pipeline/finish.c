#include "coordinator/pipeline/finish.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "coordinator/pipeline/authorize.h"
#include "coordinator/pipeline/state.h"
#include "coordinator/pipeline/submitter.h"

static km_audit_event audit_event_of(const km_call *call, km_code code) {
    return (km_audit_event){.token = call->principal ? call->principal->token : NULL,
                            .namespace = km_caller_namespace(call->caller, call->principal),
                            .address = call->caller->address,
                            .method = call->method,
                            .key = call->key_name,
                            .key_version = call->job.version ? call->key_version : 0,
                            .code = code};
}

// The call may have been refused before its token was looked at. NULL if the token is not in the cache.
static const km_principal *known_principal(const km_call *call) {
    if (call->principal || call->method->scope == KM_SCOPE_ANYONE)
        return call->principal;
    km_cached *cached = km_cache_get(call->pipeline->principals, KM_SPAN(call->caller->token_hash));
    return cached ? KM_CONTAINER(cached, km_principal, cached) : NULL;
}

// A refusal is a call that was not admitted, or that met a limit later. Denials have records of their own, and a
// coordinator that is about to exit could not write one.
static bool is_refusal(const km_call *call, km_code code) {
    if (code == KM_DENIED || code == KM_UNAUTHENTICATED || (code == KM_UNAVAILABLE && call->pipeline->closed))
        return false;
    return code == KM_BUSY || !call->account;
}

static __attribute__((cold)) void audit_refusal(km_call *call, const km_status *status) {
    km_pipeline *pipeline = call->pipeline;
    const km_principal *principal = known_principal(call);
    if (!principal)
        return;

    km_audit_event event = audit_event_of(call, status->code);
    event.token = principal->token;
    event.namespace = km_caller_namespace(call->caller, principal);
    if (call->method->scope == KM_SCOPE_KEY && km_call_read_key_name(call).code == KM_OK)
        event.key = call->key_name;

    km_denials_add_refusal(pipeline->denials, &event, status->message);
    if (pipeline->usage_log && !call->account && call->method->kind == KM_KIND_DATA)
        km_usage_log_add_refused(pipeline->usage_log, &event);
}

// Operations on data that succeed are too many to log. The usage log has those.
static __attribute__((cold)) void log_call(const km_call *call, const km_status *status) {
    if (status->code == KM_OK && (call->method->kind == KM_KIND_DATA || call->method->id == KM_METHOD_GET_JWKS))
        return;
    KM_AUTO(km_arena) arena = {0};
    const km_principal *principal = known_principal(call);
    km_log(KM_LOG_DEBUG, status->code == KM_OK ? "answered a call" : "a call ended with an error", "method",
           call->method->name, "namespace", km_arena_text(&arena, km_caller_namespace(call->caller, principal)), "key",
           km_arena_text(&arena, call->key_name), "principal", principal ? principal->token->principal : "", "address",
           call->caller->address ?: "", "duration_us", KM_LOG_NUMBER(km_now_us() - call->job.arrived_us), "status",
           km_code_name(status->code), "cause", status->code == KM_OK ? NULL : status->message);
}

static void release_resources(km_call *call) {
    km_pipeline *pipeline = call->pipeline;
    pipeline->calls--;
    pipeline->bytes -= call->charged_bytes;
    if (call->account) {
        call->account->calls--;
        call->account->bytes -= call->charged_bytes;
    }

    if (call->rewritten_request) {
        km_wipe(call->rewritten_request, call->job.request.len);
        free(call->rewritten_request);
    }
    if (call->key)
        km_cached_drop(&call->key->cached);
    // The principal goes last, because it is what keeps the account alive.
    if (call->principal)
        km_cached_drop(&call->principal->cached);
}

void km_call_finish(km_job *job, const km_status *status, km_span response) {
    km_call *call = km_call_of(job);
    km_pipeline *pipeline = call->pipeline;
    km_call_stats_add(&pipeline->stats, call->method->id, status->code, pipeline->loop->now_us - job->arrived_us);
    if (pipeline->usage_log && call->account && call->method->kind == KM_KIND_DATA) {
        km_audit_event event = audit_event_of(call, status->code);
        km_usage_log_add(pipeline->usage_log, &event);
    }
    if (status->code != KM_OK && is_refusal(call, status->code))
        audit_refusal(call, status);
    if (km_log_debug_is_on())
        log_call(call, status);

    call->had_valid_token = call->principal && status->code != KM_UNAUTHENTICATED;
    release_resources(call);
    if (call->submitter)
        km_submitter_return(call, status, response);
    else
        km_call_deliver(call, status, response);
}

void km_call_fail(km_call *call, km_status status) {
    km_call_finish(&call->job, &status, (km_span){0});
}

void km_call_deny(km_call *call, km_status status) {
    km_audit_event event = audit_event_of(call, status.code);
    km_denials_add(call->pipeline->denials, &event, status.message);
    km_call_fail(call, status);
}
