// Login. Anyone may call it, so nothing is locked or written for a caller that no role admits.
#include "common/net/tls/certificate.h"
#include "coordinator/control/access/role_renewal.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/admission.h"
#include "coordinator/control/login/handlers.h"
#include "coordinator/control/login/state.h"

static KM_RESULT admit(km_handler_context *context, int64_t now, km_admission *admission) {
    if (context->kmip_certificate)
        return km_admit_kmip_certificate(context, admission);

    const Pb__LoginRequest *request = admission->request;
    bool is_approle = *request->role_id || *request->secret_id;
    if (is_approle && *request->jwt)
        return km_fail(KM_INVALID, "a login takes either a JWT, or a role id and a secret id");
    if (is_approle)
        return km_admit_approle(context, now, admission);
    return *request->jwt ? km_admit_jwt(context, now, admission) : km_admit_certificate(context, admission);
}

km_status km_admission_log_in(km_handler_context *context, km_admission *admission, km_login_reply reply) {
    KM_TRY(admit(context, context->start_time, admission));
    KM_TRY(km_login_state_limit_rate(context->shared->logins, context->namespace, admission->principal));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    // All is read again under the change's lock, so no token is issued after the deletion of its role, issuer or
    // secret was acknowledged.
    KM_TRY(admit(context, change.now, admission));
    KM_TRY(km_admission_use_secret(context, admission));

    const Pb__Role *role = admission->role;
    Pb__Token *token = NULL;
    KM_TRY(km_token_new(context->arena, &token));
    token->principal = admission->principal;
    token->role = role->name;
    token->policies = role->policies;
    token->n_policies = role->n_policies;
    token->rate_limit = role->rate_limit;
    token->ttl_seconds = role->ttl_seconds;
    token->max_expire_time = change.now + (int64_t)KM_MAX(role->ttl_seconds, role->max_ttl_seconds);
    // Also where a renewal gains no time: Spring Vault and others log in again only after a renewal has fallen short.
    token->renewable = true;
    if (context->kmip_certificate) {
        token->kmip_certificate = context->kmip_certificate->fingerprint;
        token->renewable = false;
        Pb__KmipBinding *binding = km_pb_new(context->arena, &pb__kmip_binding__descriptor);
        binding->scope = role->kmip->scope;
        binding->forbid_export = role->kmip->forbid_export;
        *reply.kmip = binding;
    }

    KM_TRY(km_token_issue(context, token, reply.secret));
    *reply.token = token;
    const char *detail = km_token_summary(token, context->arena);
    if (admission->credential)
        detail = km_arena_printf(context->arena, "%s %s", detail, admission->credential);
    return km_commit(context, &change, reply.response,
                     (km_audit_note){.subject = role->name, .detail = detail, .actor = token});
}

km_status km_handle_login(km_handler_context *context, const Pb__LoginRequest *request, Pb__LoginResponse *response) {
    const km_login_reply reply = {
        .response = response, .secret = &response->secret, .token = &response->token, .kmip = &response->kmip};
    return km_admission_log_in(context, &(km_admission){.request = request}, reply);
}

km_status km_admission_check_reissue(km_handler_context *context, const Pb__Token *issued, const char *secret) {
    KM_TRY(km_check_role_renews(context, issued));
    KM_TRY(km_check_issued_token_is_valid(context, secret));
    // A retry takes the lock of changes, as a login does.
    return km_login_state_limit_rate(context->shared->logins, context->namespace, issued->principal);
}

// Whoever has seen a request can send it again, so a retry must show all that a new login would.
static KM_RESULT check_retry(km_handler_context *context, const void *request, const void *response) {
    const Pb__LoginResponse *kept = response;
    KM_TRY(admit(context, context->start_time, &(km_admission){.request = request, .issued = kept->token}));
    return km_admission_check_reissue(context, kept->token, kept->secret);
}

const km_reply_secret km_login_secret = {.field = "secret", .derive = km_derive_token_text, .check_retry = check_retry};
