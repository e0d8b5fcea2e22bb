// CreateToken, DescribeSelf and RenewSelf.
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/role_renewal.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/context/commit.h"
#include "store/presence.h"
#include "store/token_search.h"

enum { DEFAULT_TTL_SECONDS = 30 * 86400 };

// The caller's token as it is under the change's lock. The cached one may be a moment behind a revocation, and in that
// moment it must not renew itself or leave a successor.
static KM_RESULT read_caller(km_handler_context *context, km_token_record *out) {
    km_status status = km_store_find_token(context->store, context->token_hash, context->arena, out);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_UNAUTHENTICATED, "the token was revoked");
    KM_TRY(status);
    if (km_token_has_ended(out, km_store_open_change(context->store)->now))
        return km_fail(KM_UNAUTHENTICATED, "the token has expired");
    return KM_SUCCESS;
}

// No token outlives the one that created it. Otherwise a caller could keep its access for ever by creating tokens.
static KM_RESULT choose_lifetime(const Pb__CreateTokenRequest *request, int64_t creator_end_time, int64_t now,
                                 Pb__Token *token) {
    if (request->never_expires && (request->ttl_seconds || request->max_ttl_seconds))
        return km_fail(KM_INVALID, "a token that never expires takes no lifetime");
    if (request->never_expires && creator_end_time)
        return km_fail(KM_DENIED, "permission denied: only a token that never expires can make one that never does");
    if (request->never_expires)
        return KM_SUCCESS;
    if (request->max_ttl_seconds > KM_MAX_TTL_SECONDS)
        return km_fail(KM_INVALID, "a token's lifetime is at most 100 years");

    token->ttl_seconds = request->ttl_seconds ? request->ttl_seconds : DEFAULT_TTL_SECONDS;
    token->renewable = !request->not_renewable;
    token->max_expire_time = request->max_ttl_seconds ? now + (int64_t)request->max_ttl_seconds : 0;
    // One that ends with its creator needs no such bound, and gains from the creator's renewals.
    if (request->ends_with_parent || !creator_end_time)
        return KM_SUCCESS;
    if (!token->max_expire_time || token->max_expire_time > creator_end_time)
        token->max_expire_time = creator_end_time;
    return KM_SUCCESS;
}

// Only an admin may name a new principal, because one gets a rate limit, a queue and a name in the audit log of its
// own.
static KM_RESULT choose_principal(km_handler_context *context, const Pb__CreateTokenRequest *request,
                                  const Pb__Token *creator, Pb__Token *token) {
    if (!km_context_is_admin(context) || (request->ends_with_parent && !request->principal[0]))
        token->principal = creator->principal;
    else if (request->principal[0])
        token->principal = request->principal;
    if (request->principal[0] && strcmp(request->principal, token->principal) != 0)
        return km_fail(KM_DENIED, "permission denied: only an admin can make a token for another principal");

    token->rate_limit = request->rate_limit ? request->rate_limit : creator->rate_limit;
    if (creator->rate_limit && token->rate_limit > creator->rate_limit)
        return km_fail(KM_DENIED, "permission denied: the rate limit cannot be above the caller's own, %u",
                       creator->rate_limit);
    return KM_SUCCESS;
}

static KM_RESULT record_parent(km_handler_context *context, const Pb__CreateTokenRequest *request,
                               const km_token_record *creator, Pb__Token *token) {
    const Pb__Token *parent = creator->token;
    token->parent_accessor = parent->accessor;
    token->role = parent->role;
    if (parent->role[0] && strcmp(parent->namespace_, context->namespace) != 0)
        token->role = km_arena_printf(context->arena, "%s/%s", parent->namespace_, parent->role);
    if (!request->ends_with_parent)
        return KM_SUCCESS;

    if (creator->parent_count == KM_MAX_TOKEN_PARENTS)
        return km_fail(KM_PRECONDITION, "tokens that end with their parents nest at most %d deep",
                       KM_MAX_TOKEN_PARENTS);
    token->ends_with_parent = true;
    return km_store_require_upgrade(context->store, "a token that ends with its parent");
}

km_status km_handle_create_token(km_handler_context *context, const Pb__CreateTokenRequest *request,
                                 Pb__CreateTokenResponse *response) {
    KM_TRY(km_check_policies_to_give(context, request->policies, request->n_policies));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_token_record creator;
    Pb__Token *token = NULL;
    KM_TRY(read_caller(context, &creator));
    KM_TRY(km_token_new(context->arena, &token));
    token->policies = request->policies;
    token->n_policies = request->n_policies;
    token->display_name = request->display_name;
    KM_TRY(choose_lifetime(request, creator.end_time, change.now, token));
    KM_TRY(choose_principal(context, request, creator.token, token));
    KM_TRY(record_parent(context, request, &creator, token));

    KM_TRY(km_token_issue(context, token, &response->secret));
    response->token = token;
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = token->accessor, .detail = km_token_summary(token, context->arena)});
}

static KM_RESULT check_creation_retry(km_handler_context *context, const void *request, const void *response) {
    (void)request;
    const Pb__CreateTokenResponse *kept = response;
    KM_TRY(km_check_policies_to_give(context, kept->token->policies, kept->token->n_policies));
    return km_check_issued_token_is_valid(context, kept->secret);
}

const km_reply_secret km_created_token_secret = {
    .field = "secret", .derive = km_derive_token_text, .check_retry = check_creation_retry};

km_status km_handle_describe_self(km_handler_context *context, const Pb__DescribeSelfRequest *request,
                                  Pb__DescribeSelfResponse *response) {
    (void)request;
    response->token = (Pb__Token *)context->token;
    return KM_SUCCESS;
}

km_status km_handle_renew_self(km_handler_context *context, const Pb__RenewSelfRequest *request,
                               Pb__RenewSelfResponse *response) {
    if (!context->token->renewable)
        return km_fail(KM_PRECONDITION, "the token is not renewable%s",
                       context->token->expire_time ? "" : ": it never expires");

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_token_record caller;
    KM_TRY(read_caller(context, &caller));
    Pb__Token *token = response->token = caller.token;
    KM_TRY(km_check_role_renews(context, token));
    uint64_t seconds = request->ttl_seconds ? KM_MIN(request->ttl_seconds, token->ttl_seconds) : token->ttl_seconds;
    token->expire_time = change.now + (int64_t)seconds;
    if (token->max_expire_time)
        token->expire_time = KM_MIN(token->expire_time, token->max_expire_time);

    KM_TRY(km_store_put_token(context->store, context->token_hash, token));
    KM_TRY(km_store_note_dependent_tokens(context->store, token));
    const char *detail = km_arena_printf(context->arena, "expire_time=%lld", (long long)token->expire_time);
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = token->accessor, .detail = detail, .namespace = token->namespace_});
}
