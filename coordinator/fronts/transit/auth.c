// The routes under auth/token/: looking tokens up, renewing and revoking them.
#include "coordinator/fronts/transit/auth.h"

#include "coordinator/fronts/transit/routes.h"

// 0 for a token that never expires.
static int64_t seconds_left(const km_exchange *exchange, const Pb__Token *token) {
    if (!token->expire_time)
        return 0;
    return KM_MAX(token->expire_time - km_submitter_time(exchange->transit->sequences.submitter), 1);
}

static void put_policies(km_buffer *out, const char *name, const Pb__Token *token) {
    km_json_begin_array(out, name);
    for (size_t i = 0; i < token->n_policies; i++)
        km_json_put_text(out, NULL, token->policies[i]);
    km_json_end_array(out);
}

static void put_token(km_buffer *out, const Pb__Token *token) {
    km_json_put_text(out, "accessor", token->accessor);
    put_policies(out, "policies", token);
    km_json_put_bool(out, "renewable", token->renewable && token->expire_time);
    km_json_put_text(out, "entity_id", "");
    km_json_put_bool(out, "orphan", !token->ends_with_parent);
    km_json_put_int(out, "num_uses", 0);
}

static void put_metadata(km_buffer *out, const char *name, const Pb__Token *token) {
    km_json_begin_object(out, name);
    km_json_put_text(out, "principal", token->principal);
    // Vault's JWT and Kubernetes logins use the first name, AppRole the second, and certificates the third.
    if (*token->role) {
        km_json_put_text(out, "role", token->role);
        km_json_put_text(out, "role_name", token->role);
        km_json_put_text(out, "cert_name", token->role);
    }
    km_json_end_object(out);
}

static const char *display_name(const Pb__Token *token, km_arena *arena) {
    return token->display_name[0] ? km_arena_printf(arena, "token-%s", token->display_name) : token->principal;
}

static KM_RESULT reply_with_token(km_exchange *exchange, km_span secret, const Pb__Token *token) {
    km_buffer *out = km_exchange_begin_section(exchange, "data");
    put_token(out, token);
    km_json_put_string(out, "id", secret);
    km_json_put_text(out, "type", "service");
    km_json_put_text(out, "display_name", display_name(token, &exchange->sequence.arena));
    if (*token->role)
        put_metadata(out, "meta", token);
    else
        km_json_put_null(out, "meta");
    // A login's mount is not kept, since any name will do.
    km_json_put_text(out, "path", *token->role ? "auth/keymill/login" : "auth/token/create");
    km_json_put_int(out, "creation_time", token->create_time);
    km_json_put_time(out, "issue_time", token->create_time);
    km_json_put_uint(out, "creation_ttl", token->expire_time ? token->ttl_seconds : 0);
    km_json_put_int(out, "ttl", seconds_left(exchange, token));
    km_json_put_int(out, "explicit_max_ttl", token->max_expire_time ? token->max_expire_time - token->create_time : 0);
    if (token->expire_time)
        km_json_put_time(out, "expire_time", token->expire_time);
    else
        km_json_put_null(out, "expire_time");
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT show_own_token(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__Token *token = ((const Pb__DescribeSelfResponse *)response)->token;
    return reply_with_token(exchange, km_transit_token(exchange->request), token);
}

static KM_RESULT look_up_self(km_exchange *exchange) {
    return km_exchange_authenticate(exchange, show_own_token);
}

km_status km_transit_reply_with_lease(km_exchange *exchange, km_span secret, const Pb__Token *token) {
    km_buffer *out = km_exchange_begin_section(exchange, "auth");
    km_json_put_string(out, "client_token", secret);
    put_token(out, token);
    put_policies(out, "token_policies", token);
    km_json_put_text(out, "token_type", "service");
    put_metadata(out, "metadata", token);
    km_json_put_null(out, "mfa_requirement");
    km_json_put_int(out, "lease_duration", seconds_left(exchange, token));
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT show_renewal(km_exchange *exchange, const km_status *outcome, const void *response) {
    // Vault's lifetime watcher stops renewing when it reads these words.
    if (outcome->code == KM_PRECONDITION)
        return km_fail(KM_PRECONDITION, "lease is not renewable: %.200s", outcome->message);
    KM_TRY(*outcome);
    const Pb__Token *token = ((const Pb__RenewSelfResponse *)response)->token;
    return km_transit_reply_with_lease(exchange, km_transit_token(exchange->request), token);
}

static KM_RESULT renew_self(km_exchange *exchange) {
    Pb__RenewSelfRequest request = PB__RENEW_SELF_REQUEST__INIT;
    request.ttl_seconds = km_fields_seconds(&exchange->fields, "increment");
    KM_TRY(exchange->fields.status);
    return km_exchange_call(exchange, KM_METHOD_RENEW_SELF, &request, show_renewal);
}

static KM_RESULT revoke_self(km_exchange *exchange) {
    const Pb__RevokeSelfRequest request = PB__REVOKE_SELF_REQUEST__INIT;
    return km_exchange_call(exchange, KM_METHOD_REVOKE_SELF, &request, km_exchange_reply_no_content);
}

// ---- Other tokens

typedef enum { BY_TEXT, BY_ACCESSOR } token_reference;

// Reads which token is meant into a filter, which is also the exchange's `work`.
static KM_RESULT read_filter(km_exchange *exchange, token_reference by, Pb__TokenFilter **out) {
    const char *field = by == BY_TEXT ? "token" : "accessor";
    const char *value = km_fields_string(&exchange->fields, field);
    if (!*value)
        km_fields_fail(&exchange->fields, "the field '%s' is missing", field);
    KM_TRY(exchange->fields.status);

    Pb__TokenFilter *filter = km_pb_new(&exchange->sequence.arena, &pb__token_filter__descriptor);
    filter->secret = by == BY_TEXT ? value : "";
    filter->accessor = by == BY_ACCESSOR ? value : "";
    *out = exchange->work = filter;
    return KM_SUCCESS;
}

static KM_RESULT show_found_token(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__ListTokensResponse *found = response;
    const Pb__TokenFilter *filter = exchange->work;
    if (found->n_tokens > 0)
        return reply_with_token(exchange, km_span_of(filter->secret), found->tokens[0]);
    return filter->secret[0] ? km_fail(KM_DENIED, "bad token") : km_fail(KM_NOT_FOUND, "invalid accessor");
}

static KM_RESULT look_up(km_exchange *exchange, token_reference by) {
    Pb__ListTokensRequest request = PB__LIST_TOKENS_REQUEST__INIT;
    KM_TRY(read_filter(exchange, by, &request.filter));
    return km_exchange_call(exchange, KM_METHOD_LIST_TOKENS, &request, show_found_token);
}

static KM_RESULT look_up_by_text(km_exchange *exchange) {
    // Answering about the caller instead would mislead, and proxies log a URL.
    if (km_http_query(exchange->request, "token").len > 0)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support a token in the URL; send it in the body of a POST");
    km_span token = km_fields_text(&exchange->fields, "token");
    KM_TRY(exchange->fields.status);
    return token.len > 0 ? look_up(exchange, BY_TEXT) : look_up_self(exchange);
}

static KM_RESULT look_up_by_accessor(km_exchange *exchange) {
    return look_up(exchange, BY_ACCESSOR);
}

// As in Vault, revoking a token that is not there succeeds.
static KM_RESULT show_revocation(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__TokenFilter *filter = exchange->work;
    if (filter->secret[0] || ((const Pb__RevokeTokensResponse *)response)->count > 0)
        return km_exchange_reply(exchange, 204);
    exchange->warning = "No token found with this accessor";
    km_exchange_begin_section(exchange, "data");
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT revoke(km_exchange *exchange, token_reference by) {
    Pb__RevokeTokensRequest request = PB__REVOKE_TOKENS_REQUEST__INIT;
    KM_TRY(read_filter(exchange, by, &request.filter));
    return km_exchange_call(exchange, KM_METHOD_REVOKE_TOKENS, &request, show_revocation);
}

static KM_RESULT revoke_by_text(km_exchange *exchange) {
    return revoke(exchange, BY_TEXT);
}

static KM_RESULT revoke_by_accessor(km_exchange *exchange) {
    return revoke(exchange, BY_ACCESSOR);
}

const km_route km_auth_routes[] = {
    {.verbs = KM_VERB_READ | KM_VERB_WRITE, .pattern = "token/lookup-self", .start = look_up_self},
    {.verbs = KM_VERB_WRITE, .pattern = "token/renew-self", .start = renew_self},
    {.verbs = KM_VERB_WRITE, .pattern = "token/revoke-self", .start = revoke_self},
    {.verbs = KM_VERB_WRITE, .pattern = "token/create", .start = km_transit_create_token},
    {.verbs = KM_VERB_WRITE, .pattern = "token/create-orphan", .start = km_transit_create_orphan_token},
    {.verbs = KM_VERB_READ | KM_VERB_WRITE, .pattern = "token/lookup", .start = look_up_by_text},
    {.verbs = KM_VERB_WRITE, .pattern = "token/lookup-accessor", .start = look_up_by_accessor},
    {.verbs = KM_VERB_WRITE, .pattern = "token/revoke", .start = revoke_by_text},
    {.verbs = KM_VERB_WRITE, .pattern = "token/revoke-accessor", .start = revoke_by_accessor},
    {.verbs = KM_VERB_ANY, .pattern = "token/create/*", .unsupported = "token roles"},
    {.verbs = KM_VERB_ANY, .pattern = "token/roles", .unsupported = "token roles"},
    {.verbs = KM_VERB_ANY, .pattern = "token/roles/*", .unsupported = "token roles"},
    {.verbs = KM_VERB_ANY, .pattern = "token/renew", .unsupported = "renewing another token; use renew-self"},
    {.verbs = KM_VERB_ANY, .pattern = "token/renew-accessor", .unsupported = "renewing another token; use renew-self"},
    {.verbs = KM_VERB_ANY, .pattern = "token/revoke-orphan", .unsupported = "sparing a revoked token's children"},
    {.verbs = KM_VERB_ANY, .pattern = "token/accessors", .unsupported = "listing accessors; use 'kmsctl token list'"},
    {.verbs = KM_VERB_ANY, .pattern = "token/accessors/", .unsupported = "listing accessors; use 'kmsctl token list'"},
    {0},
};
