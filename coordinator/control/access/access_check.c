// CheckAccess: finds the sets of policies that a question is about. explanation.c decides for each.
#include <stdlib.h>

#include "common/base/name.h"
#include "common/checks/role_check.h"
#include "coordinator/control/access/explanation.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/token_issue.h"
#include "store/documents.h"
#include "store/namespaces.h"
#include "store/token_search.h"
#include "store/tokens.h"

enum { MAX_TOKENS = 1000, MAX_DECISIONS = 32, MAX_RULES = 100, MAX_ACCESSORS = 10 };
// Each decision has room for its first rule however large that is, because its reason names that rule.
enum { MIN_RULE_BYTES = 48 << 10 };

static KM_RESULT read_question(const km_handler_context *context, const Pb__CheckAccessRequest *request,
                               km_access_question *out) {
    *out = (km_access_question){.key = "", .namespace = context->namespace};
    KM_TRY(km_named_grant_find(request->operation, &out->grant));
    if (out->grant.scope == KM_SCOPE_KEY && !request->key[0])
        return km_fail(KM_INVALID, "'%s' works on one key, so the question must name a key", out->grant.name);
    if (request->key[0])
        KM_TRY(km_name_check(km_span_of(request->key), "key"));
    if (km_named_grant_is_on_keys(&out->grant))
        out->key = request->key;
    return KM_SUCCESS;
}

static KM_RESULT require_grant(const km_handler_context *context, km_method_id method, const char *subject) {
    if (!km_grants_allow(context->grants, method))
        return km_fail(KM_DENIED, "permission denied: a question about %s also needs the grant '%s'", subject,
                       km_methods[method].grant);
    return KM_SUCCESS;
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// Its policies are in order and without repeats, so that equal sets are equal lists.
static Pb__AccessDecision *new_decision(const char *namespace, const char *const *policies, size_t count,
                                        km_arena *arena) {
    Pb__AccessDecision *decision = km_pb_new(arena, &pb__access_decision__descriptor);
    decision->namespace_ = namespace;
    decision->policies = KM_ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        if (!km_names_include(decision->policies, decision->n_policies, policies[i]))
            decision->policies[decision->n_policies++] = policies[i];
    qsort((void *)decision->policies, decision->n_policies, sizeof *decision->policies, by_text);
    return decision;
}

static bool have_same_policies(const Pb__AccessDecision *left, const Pb__AccessDecision *right) {
    if (left->n_policies != right->n_policies)
        return false;
    for (size_t i = 0; i < left->n_policies; i++)
        if (strcmp(left->policies[i], right->policies[i]) != 0)
            return false;
    return true;
}

static void add_token(const Pb__Token *token, km_arena *arena, Pb__CheckAccessResponse *response) {
    Pb__AccessDecision *decision = new_decision(token->namespace_, token->policies, token->n_policies, arena);
    size_t place = 0;
    while (place < response->n_decisions && !have_same_policies(response->decisions[place], decision))
        place++;
    if (place == MAX_DECISIONS) {
        response->more = true;
        return;
    }
    if (place == response->n_decisions) {
        decision->accessors = KM_ARENA_NEW(arena, const char *, MAX_ACCESSORS);
        response->decisions[response->n_decisions++] = decision;
    }

    decision = response->decisions[place];
    decision->token_count++;
    if (decision->n_accessors < MAX_ACCESSORS)
        decision->accessors[decision->n_accessors++] = token->accessor;
}

static KM_RESULT find_tokens(km_handler_context *context, const Pb__CheckAccessRequest *request,
                             Pb__CheckAccessResponse *response) {
    KM_TRY(require_grant(context, KM_METHOD_LIST_TOKENS, "a principal or a token"));
    if (strlen(request->principal) > KM_MAX_PRINCIPAL_BYTES || strlen(request->accessor) > KM_MAX_PRINCIPAL_BYTES)
        return km_fail(KM_INVALID, "a principal or an accessor has at most %d bytes", KM_MAX_PRINCIPAL_BYTES);

    // As in ListTokens, an admin of the default namespace may name a token of any namespace.
    bool sees_all = km_context_is_cluster_admin(context);
    km_token_query query = {.namespace = context->namespace,
                            .all_namespaces = sees_all && request->accessor[0],
                            .principal = request->principal,
                            .accessor = request->accessor};
    Pb__Token **tokens = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_tokens(context->store, &query, "", MAX_TOKENS + 1, context->arena, &tokens, &count));
    response->more = count > MAX_TOKENS;
    for (size_t i = 0; i < KM_MIN(count, MAX_TOKENS); i++)
        add_token(tokens[i], context->arena, response);
    return KM_SUCCESS;
}

static KM_RESULT find_policies(km_handler_context *context, const Pb__CheckAccessRequest *request,
                               Pb__CheckAccessResponse *response) {
    const char *const *policies = request->policies;
    size_t count = request->n_policies;
    if (request->role[0]) {
        KM_TRY(require_grant(context, KM_METHOD_LIST_ROLES, "a role"));
        KM_TRY(km_name_check(km_span_of(request->role), "role"));
        Pb__Role *role = NULL;
        KM_TRY(km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, request->role,
                                      context->arena, &role));
        policies = role->policies;
        count = role->n_policies;
    }

    if (count > KM_MAX_TOKEN_POLICIES)
        return km_fail(KM_INVALID, "a token holds at most %d policies", KM_MAX_TOKEN_POLICIES);
    for (size_t i = 0; i < count; i++)
        KM_TRY(km_name_check(km_span_of(policies[i]), "policy"));
    response->decisions[response->n_decisions++] = new_decision(context->namespace, policies, count, context->arena);
    return KM_SUCCESS;
}

static KM_RESULT decide(km_handler_context *context, const km_access_question *question, size_t max_rule_bytes,
                        Pb__AccessDecision *decision) {
    Pb__Token token = PB__TOKEN__INIT;
    token.namespace_ = decision->namespace_;
    token.policies = decision->policies;
    token.n_policies = decision->n_policies;
    km_token_record holder = {.token = &token};
    KM_AUTO(km_arena) arena = {0};
    KM_TRY(km_store_load_token_policies(context->store, &arena, &holder));

    km_rule_list rules = {.arena = context->arena, .max_count = MAX_RULES, .max_bytes = max_rule_bytes};
    return km_explain_access(question, &holder, &rules, decision);
}

// A token of another namespace gets the same words as one that never was.
static const char *reason_without_token(const Pb__CheckAccessRequest *request) {
    if (request->accessor[0])
        return "No valid token of this namespace has that accessor. It is unknown, has expired, was revoked, or has "
               "ended with its parent.";
    return "The principal has no valid token in this namespace. For the token that it would get by logging in, ask "
           "about its role.";
}

km_status km_handle_check_access(km_handler_context *context, const Pb__CheckAccessRequest *request,
                                 Pb__CheckAccessResponse *response) {
    km_access_question question;
    KM_TRY(read_question(context, request, &question));
    if (!!request->principal[0] + !!request->accessor[0] + !!request->role[0] + (request->n_policies > 0) != 1)
        return km_fail(KM_INVALID, "ask about exactly one of a principal, an accessor, a role and a list of policies");

    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_find_namespace(context->store, context->namespace, NULL));
    response->decisions = KM_ARENA_NEW(context->arena, Pb__AccessDecision *, MAX_DECISIONS);
    KM_TRY(request->principal[0] || request->accessor[0] ? find_tokens(context, request, response)
                                                         : find_policies(context, request, response));

    if (response->n_decisions == 0) {
        response->decisions[response->n_decisions++] = new_decision(context->namespace, NULL, 0, context->arena);
        if (question.grant.scope != KM_SCOPE_ANYONE) {
            response->decisions[0]->reason = reason_without_token(request);
            return KM_SUCCESS;
        }
    }

    size_t max_rule_bytes = KM_MAX(KM_MAX_LISTED_RULE_BYTES / response->n_decisions, MIN_RULE_BYTES);
    for (size_t i = 0; i < response->n_decisions; i++) {
        KM_TRY(decide(context, &question, max_rule_bytes, response->decisions[i]));
        response->allowed = response->allowed || response->decisions[i]->allowed;
    }
    return KM_SUCCESS;
}
