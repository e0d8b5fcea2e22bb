// GetAuthorizationUrl and LoginWithCode: a web page's login, by the authorization code flow with PKCE. Anyone may call
// them, so neither waits for the issuer itself. Each leaves that to an issuer task, and is run again afterwards.
#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/net/http/oidc_messages.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/admission.h"
#include "coordinator/control/login/back_channel.h"
#include "coordinator/control/login/handlers.h"

enum { MAX_URL_BYTES = 2048, MAX_CODE_BYTES = 4096, MIN_RANDOM_BYTES = 22, MAX_RANDOM_BYTES = 256 };
// RFC 7636, sections 4.1 and 4.2.
enum { MIN_VERIFIER_BYTES = 43, MAX_VERIFIER_BYTES = 128, CHALLENGE_BYTES = 43 };
#define BASE64_URL_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

// One call. It lives in the call's arena, and so lasts from one run of the handler to the next.
typedef struct {
    km_issuer_task task;
    const km_handler_context *context;
    Pb__Role *role;
    km_stored_issuer stored;
    const Pb__LoginWithCodeRequest *grant; // NULL if only the endpoints are wanted.

    km_code_endpoints endpoints;
    const char *id_token;
} code_flow;

static KM_RESULT check_random_text(const char *name, const char *text, size_t min_bytes, size_t max_bytes) {
    size_t len = strlen(text);
    if (len < min_bytes || len > max_bytes || strspn(text, BASE64_URL_DIGITS ".~") != len)
        return km_fail(KM_INVALID, "%s must be %zu to %zu letters, digits, '-', '.', '_' or '~'", name, min_bytes,
                       max_bytes);
    return KM_SUCCESS;
}

static KM_RESULT check_challenge(const char *challenge) {
    if (strlen(challenge) != CHALLENGE_BYTES || strspn(challenge, BASE64_URL_DIGITS) != CHALLENGE_BYTES)
        return km_fail(KM_INVALID,
                       "code_challenge must be a SHA-256 in base64url without padding, which is %d characters",
                       CHALLENGE_BYTES);
    return KM_SUCCESS;
}

// The error does not quote it, since a page could pass its whole address, with the code.
static KM_RESULT check_redirect_uri(const char *uri) {
    if (!km_is_word(uri, MAX_URL_BYTES) || strpbrk(uri, "#\\") || km_http_client_check_url(uri).code != KM_OK)
        return km_fail(KM_INVALID,
                       "redirect_uri must be an https:// URL, or http:// on loopback, of up to %d bytes and without a "
                       "user name or a fragment",
                       MAX_URL_BYTES);
    return KM_SUCCESS;
}

// RFC 6749, appendix A.11, allows spaces.
static KM_RESULT check_code(const char *code) {
    size_t len = 0;
    while (code[len] >= ' ' && code[len] <= '~')
        len++;
    if (len == 0 || len > MAX_CODE_BYTES || code[len])
        return km_fail(KM_INVALID, "code must be 1 to %d bytes of printable ASCII", MAX_CODE_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT ask_issuer(km_issuer_task *task) {
    code_flow *flow = KM_CONTAINER(task, code_flow, task);
    const km_handler_context *context = flow->context;
    KM_AUTO(km_back_channel)
    channel = {.cache = context->shared->endpoints, .stored = &flow->stored, .arena = context->arena};
    KM_TRY(km_back_channel_discover(&channel, &flow->endpoints));
    if (!flow->grant)
        return KM_SUCCESS;
    // A code works once, so it is left for a retry if nobody waits for this call any more.
    if (context->deadline_us <= km_now_us())
        return km_fail(KM_DEADLINE, "the deadline passed while waiting for the role's issuer");

    KM_AUTO(km_buffer) form = {0};
    km_oidc_put_code_grant(&form, flow->grant->code, flow->grant->redirect_uri);
    km_oidc_put_proof(&form, flow->role->audience, flow->grant->code_verifier);
    return km_back_channel_redeem(&channel, flow->endpoints.token, km_buffer_span(&form), &flow->id_token);
}

// In a later run of the handler, it gives the flow of the first, or the failure of its task.
static KM_RESULT open_flow(km_handler_context *context, const char *role, code_flow **out) {
    if (context->issuer_task) {
        *out = KM_CONTAINER(context->issuer_task, code_flow, task);
        return context->issuer_task->status;
    }

    code_flow *flow = KM_ARENA_NEW(context->arena, code_flow, 1);
    KM_TRY(km_admission_read_people_role(context, role, &flow->role, &flow->stored));
    // Whoever gave static keys was promised that coordinators never call the issuer's URL.
    if (*flow->stored.issuer->static_keys)
        return km_fail(KM_PRECONDITION, "the role's issuer has static keys, so coordinators do not call it; use "
                                        "'kmsctl login', or write the issuer without --keys-file");
    flow->context = context;
    flow->task = (km_issuer_task){.issuer = flow->role->issuer, .run = ask_issuer};
    *out = flow;
    return KM_SUCCESS;
}

static KM_RESULT wait_for_issuer(km_handler_context *context, code_flow *flow) {
    context->issuer_task = &flow->task;
    return km_fail(KM_UNAVAILABLE, "the role's issuer has not been asked yet");
}

km_status km_handle_get_authorization_url(km_handler_context *context, const Pb__GetAuthorizationUrlRequest *request,
                                          Pb__GetAuthorizationUrlResponse *response) {
    KM_TRY(check_redirect_uri(request->redirect_uri));
    KM_TRY(check_random_text("state", request->state, MIN_RANDOM_BYTES, MAX_RANDOM_BYTES));
    KM_TRY(check_random_text("nonce", request->nonce, MIN_RANDOM_BYTES, MAX_RANDOM_BYTES));
    KM_TRY(check_challenge(request->code_challenge));

    code_flow *flow = NULL;
    KM_TRY(open_flow(context, request->role, &flow));
    if (!flow->task.has_run) {
        km_discovered cached;
        if (!km_endpoint_cache_get(context->shared->endpoints, &flow->stored, context->arena, &cached))
            return wait_for_issuer(context, flow);
        KM_TRY(cached.status);
        flow->endpoints = cached.endpoints;
    }

    const km_oidc_login login = {.client_id = flow->role->audience,
                                 .scopes = flow->role->scopes,
                                 .scope_count = flow->role->n_scopes,
                                 .code_challenge = request->code_challenge};
    response->url = km_oidc_authorization_url(flow->endpoints.authorization, &login, request->redirect_uri,
                                              request->state, request->nonce, context->arena);
    return KM_SUCCESS;
}

km_status km_handle_login_with_code(km_handler_context *context, const Pb__LoginWithCodeRequest *request,
                                    Pb__LoginWithCodeResponse *response) {
    KM_TRY(check_redirect_uri(request->redirect_uri));
    KM_TRY(check_random_text("nonce", request->nonce, MIN_RANDOM_BYTES, MAX_RANDOM_BYTES));
    KM_TRY(check_random_text("code_verifier", request->code_verifier, MIN_VERIFIER_BYTES, MAX_VERIFIER_BYTES));
    KM_TRY(check_code(request->code));
    if (strlen(request->issuer_url) > MAX_URL_BYTES)
        return km_fail(KM_INVALID, "issuer_url is over the limit of %d bytes", MAX_URL_BYTES);

    code_flow *flow = NULL;
    KM_TRY(open_flow(context, request->role, &flow));
    // RFC 9207: the code of one issuer must not be sent to another.
    if (*request->issuer_url && strcmp(request->issuer_url, flow->stored.issuer->url) != 0)
        return km_fail(KM_DENIED, "the browser came back from another issuer than the role's");
    if (!flow->task.has_run) {
        flow->grant = request;
        return wait_for_issuer(context, flow);
    }

    Pb__LoginRequest login = PB__LOGIN_REQUEST__INIT;
    login.role = request->role;
    login.jwt = flow->id_token;
    const km_login_reply reply = {.response = response, .secret = &response->secret, .token = &response->token};
    return km_admission_log_in(context, &(km_admission){.request = &login, .nonce = request->nonce}, reply);
}

// The code is spent and the ID token was not kept, so only the time and the role can be checked.
static KM_RESULT check_retry(km_handler_context *context, const void *request, const void *response) {
    (void)request;
    const Pb__LoginWithCodeResponse *kept = response;
    KM_TRY(km_admission_check_retry_is_prompt(context, kept->token));
    return km_admission_check_reissue(context, kept->token, kept->secret);
}

const km_reply_secret km_code_login_secret = {
    .field = "secret", .derive = km_derive_token_text, .check_retry = check_retry};
