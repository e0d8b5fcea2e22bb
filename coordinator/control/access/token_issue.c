#include "coordinator/control/access/token_issue.h"

#include "common/base/name.h"
#include "coordinator/control/access/own_denials.h"
#include "coordinator/control/context/commit.h"
#include "store/documents.h"
#include "store/token_origins.h"

km_status km_check_policies_to_give(km_handler_context *context, const char *const *policies, size_t count) {
    if (count > KM_MAX_TOKEN_POLICIES)
        return km_fail(KM_INVALID, "a token holds at most %d policies", KM_MAX_TOKEN_POLICIES);
    for (size_t i = 0; i < count; i++) {
        KM_TRY(km_name_check(km_span_of(policies[i]), "policy"));
        if (!km_context_is_admin(context) && !km_token_holds(context->token, policies[i]))
            return km_fail(KM_DENIED, "permission denied: the caller does not hold the policy '%s', so cannot give it",
                           policies[i]);
        Pb__Policy *policy = NULL;
        if (strcmp(policies[i], KM_ADMIN_POLICY) != 0)
            KM_TRY(km_store_read_document(context->store, KM_DOCUMENT_POLICY, context->namespace, policies[i],
                                          context->arena, &policy));
    }
    return km_check_own_denials_pass_on(context, policies, count);
}

static bool is_short_line(const char *text) {
    size_t len = strlen(text);
    for (size_t i = 0; i < len; i++)
        if ((uint8_t)text[i] < ' ' || text[i] == '\x7F')
            return false;
    return len <= KM_MAX_PRINCIPAL_BYTES;
}

// A principal may be a SPIFFE URI. The audit log puts its own principals in parentheses.
static KM_RESULT check_names(const Pb__Token *token) {
    if (!token->principal[0] || token->principal[0] == '(' || !is_short_line(token->principal))
        return km_fail(KM_INVALID,
                       "a principal has up to %d bytes and no control character, and does not start with '('",
                       KM_MAX_PRINCIPAL_BYTES);
    if (!is_short_line(token->display_name))
        return km_fail(KM_INVALID, "a display name has up to %d bytes and no control character",
                       KM_MAX_PRINCIPAL_BYTES);
    return KM_SUCCESS;
}

km_status km_token_issue(km_handler_context *context, Pb__Token *token, const char **secret) {
    KM_TRY(check_names(token));
    if (token->ttl_seconds > KM_MAX_TTL_SECONDS)
        return km_fail(KM_INVALID, "a token's lifetime is at most 100 years");

    token->namespace_ = context->namespace;
    token->create_time = km_store_open_change(context->store)->now;
    token->expire_time = token->ttl_seconds ? token->create_time + (int64_t)token->ttl_seconds : 0;
    if (token->max_expire_time && (!token->expire_time || token->expire_time > token->max_expire_time))
        token->expire_time = token->max_expire_time;

    KM_TRY(km_issued_token_text(context, token, secret));
    uint8_t hash[KM_TOKEN_HASH_BYTES];
    KM_TRY(km_token_hash(km_span_of(*secret), hash));
    if (token->parent_accessor[0])
        KM_TRY(km_store_put_token_origin(context->store, token));
    return km_store_put_token(context->store, hash, token);
}

km_status km_check_issued_token_is_valid(km_handler_context *context, const char *secret) {
    uint8_t hash[KM_TOKEN_HASH_BYTES];
    KM_TRY(km_token_hash(km_span_of(secret), hash));
    km_token_record record;
    km_status status = km_store_find_token(context->store, hash, context->arena, &record);
    if (status.code == KM_NOT_FOUND || (status.code == KM_OK && km_token_has_ended(&record, context->start_time)))
        return km_fail(KM_PRECONDITION, "the token that was made under this idempotency id has expired or was "
                                        "revoked; ask again with a new id");
    return status;
}

const char *km_token_summary(const Pb__Token *token, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    km_buffer_printf(&text, "principal=%s expire_time=%lld rate_limit=%u policies=", token->principal,
                     (long long)token->expire_time, token->rate_limit);
    for (size_t i = 0; i < token->n_policies; i++)
        km_buffer_printf(&text, "%s%s", i ? "," : "", token->policies[i]);
    km_buffer_append_text(&text, token->ends_with_parent ? " ends_with_parent=true" : "");
    return km_arena_text(arena, km_buffer_span(&text));
}
