// ListTokens, RevokeToken, RevokeTokens and RevokeSelf: the methods that search for tokens.
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/paging.h"
#include "store/namespaces.h"
#include "store/token_search.h"

static const char *trimmed(const char *text, km_arena *arena) {
    return km_arena_text(arena, km_span_trim(km_span_of(text)));
}

// A field that is only white space must not pass for one that is not set, which would widen a revocation.
static KM_RESULT check_filter(const Pb__TokenFilter *filter) {
    const char *const fields[] = {filter->principal, filter->role, filter->tree, filter->accessor, filter->secret};
    for (size_t i = 0; i < KM_COUNT(fields); i++) {
        km_span field = km_span_of(fields[i]);
        if (field.len > KM_MAX_TOKEN_BYTES || (field.len > 0 && km_span_trim(field).len == 0))
            return km_fail(KM_INVALID, "a field of the filter is blank, or longer than %d bytes", KM_MAX_TOKEN_BYTES);
    }
    return KM_SUCCESS;
}

// Whether it picks tokens by something that can lead out of the namespace, as a principal's name cannot.
static bool reaches_other_namespaces(const Pb__TokenFilter *filter) {
    return filter->role[0] || filter->tree[0] || filter->accessor[0] || filter->secret[0];
}

// `filter` may be NULL.
static KM_RESULT read_filter(km_handler_context *context, const Pb__TokenFilter *filter, km_token_query *out) {
    *out = (km_token_query){.namespace = context->namespace};
    if (!filter)
        return KM_SUCCESS;
    KM_TRY(check_filter(filter));

    out->all_namespaces = reaches_other_namespaces(filter) && km_context_is_cluster_admin(context);
    out->principal = filter->principal;
    out->role = filter->role;
    out->tree = trimmed(filter->tree, context->arena);
    out->accessor = trimmed(filter->accessor, context->arena);
    if (!filter->secret[0])
        return KM_SUCCESS;
    uint8_t *hash = KM_ARENA_NEW(context->arena, uint8_t, KM_TOKEN_HASH_BYTES);
    out->hash = (km_span){hash, KM_TOKEN_HASH_BYTES};
    return km_token_hash(km_span_trim(km_span_of(filter->secret)), hash);
}

km_status km_handle_list_tokens(km_handler_context *context, const Pb__ListTokensRequest *request,
                                Pb__ListTokensResponse *response) {
    size_t size = 0;
    km_token_query query;
    KM_TRY(km_page_size(request->page_size, &size));
    KM_TRY(read_filter(context, request->filter, &query));
    if (request->page_token[strspn(request->page_token, "0123456789abcdef")] != '\0')
        return km_page_token_refused();

    // One more than a page shows whether there is a next page.
    KM_TRY(km_store_list_tokens(context->store, &query, request->page_token, size + 1, context->arena,
                                &response->tokens, &response->n_tokens));
    if (response->n_tokens > size) {
        response->n_tokens = size;
        response->next_page_token = response->tokens[size - 1]->accessor;
    }
    return KM_SUCCESS;
}

static KM_RESULT revoke_one(km_handler_context *context, const char *namespace, const char *accessor,
                            const void *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    Pb__RevokeTokensResponse revoked = PB__REVOKE_TOKENS_RESPONSE__INIT;
    km_token_query query = {.namespace = namespace, .accessor = accessor};
    const char *found = NULL;
    // An empty accessor would be no condition at all.
    if (accessor[0])
        KM_TRY(km_store_revoke_tokens(context->store, &query, NULL, context->arena, &revoked, &found));
    // The accessor is not repeated: it may be a token that was given in its place.
    if (!found)
        return km_fail(KM_NOT_FOUND, "no token has that accessor; run 'kmsctl token list' to see the accessors");

    km_audit_note note = {.subject = accessor, .namespace = namespace};
    if (revoked.count > 1)
        note.detail = km_arena_printf(context->arena, "tokens=%llu", (unsigned long long)revoked.count);
    return km_commit(context, &change, response, note);
}

km_status km_handle_revoke_token(km_handler_context *context, const Pb__RevokeTokenRequest *request,
                                 Pb__RevokeTokenResponse *response) {
    return revoke_one(context, context->namespace, trimmed(request->accessor, context->arena), response);
}

km_status km_handle_revoke_self(km_handler_context *context, const Pb__RevokeSelfRequest *request,
                                Pb__RevokeSelfResponse *response) {
    (void)request;
    return revoke_one(context, context->token->namespace_, context->token->accessor, response);
}

// Such as "tokens=12 role=ci". The subject is the first condition. Each has matched a token, so none can be a secret
// that was given by mistake.
static km_audit_note describe(const km_token_query *query, const Pb__RevokeTokensResponse *revoked, km_arena *arena) {
    const struct {
        const char *name, *value;
    } conditions[] = {
        {"tree", query->tree},
        {"accessor", query->accessor},
        {"role", query->role},
        {"principal", query->principal},
    };
    km_audit_note note = {0};
    KM_AUTO(km_buffer) detail = {0};
    km_buffer_printf(&detail, "tokens=%llu", (unsigned long long)revoked->count);
    for (size_t i = 0; i < KM_COUNT(conditions); i++) {
        if (!conditions[i].value[0])
            continue;
        km_buffer_printf(&detail, " %s=%s", conditions[i].name, conditions[i].value);
        note.subject = note.subject ?: conditions[i].value;
    }
    note.detail = km_arena_text(arena, km_buffer_span(&detail));
    return note;
}

// Tokens are made under the same lock, and only by a caller that is still valid then. So each token is either seen
// here, or is never made.
km_status km_handle_revoke_tokens(km_handler_context *context, const Pb__RevokeTokensRequest *request,
                                  Pb__RevokeTokensResponse *response) {
    const Pb__TokenFilter *filter = request->filter;
    if (!filter || (!filter->principal[0] && !reaches_other_namespaces(filter)))
        return km_fail(KM_INVALID, "the filter must name a principal, a role or a token");
    km_token_query query;
    KM_TRY(read_filter(context, filter, &query));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    // Without this check, a mistyped namespace would pass for one with nothing to revoke.
    KM_TRY(km_store_find_namespace(context->store, context->namespace, NULL));
    const char *first = NULL;
    KM_TRY(km_store_revoke_tokens(context->store, &query, request->keep_own_token ? context->token->accessor : NULL,
                                  context->arena, response, &first));
    if (!first)
        return KM_SUCCESS;
    // A token that was named by its text is recorded by its accessor.
    if (query.hash.len > 0)
        query.accessor = first;
    return km_commit(context, &change, response, describe(&query, response, context->arena));
}
