#include "coordinator/control/access/own_denials.h"

#include "common/base/name.h"
#include "common/formats/message.h"
#include "store/documents.h"
#include "store/tokens.h"

// *out is NULL unless the caller's policy of that name exists and denies something.
static KM_RESULT read_denying_policy(km_handler_context *context, const char *name, const Pb__Policy **out) {
    *out = NULL;
    if (strcmp(name, KM_ADMIN_POLICY) == 0)
        return KM_SUCCESS;
    Pb__Policy *policy = NULL;
    km_status status = km_store_read_document(context->store, KM_DOCUMENT_POLICY, context->token->namespace_, name,
                                              context->arena, &policy);
    if (status.code == KM_NOT_FOUND)
        return KM_SUCCESS;
    KM_TRY(status);
    *out = policy->n_deny > 0 ? policy : NULL;
    return KM_SUCCESS;
}

static bool in_own_namespace(const km_handler_context *context) {
    return strcmp(context->namespace, context->token->namespace_) == 0;
}

km_status km_check_own_denials_pass_on(km_handler_context *context, const char *const *policies, size_t count) {
    for (size_t i = 0; i < context->token->n_policies; i++) {
        const char *name = context->token->policies[i];
        // In another namespace the same name is another policy.
        if (in_own_namespace(context) && km_names_include(policies, count, name))
            continue;
        const Pb__Policy *denying = NULL;
        KM_TRY(read_denying_policy(context, name, &denying));
        if (denying)
            return km_fail(KM_DENIED, "permission denied: the caller's policy '%s' has denials, so %s", name,
                           in_own_namespace(context) ? "every token or role that it gives must hold that policy too"
                                                     : "it cannot give access in another namespace");
    }
    return KM_SUCCESS;
}

static bool has_denial(const Pb__Policy *policy, const Pb__Rule *denial) {
    for (size_t i = 0; i < policy->n_deny; i++)
        if (km_messages_equal(policy->deny[i], denial))
            return true;
    return false;
}

km_status km_check_own_denials_stay(km_handler_context *context, const char *name, const Pb__Policy *replacement) {
    if (!in_own_namespace(context) || !km_token_holds(context->token, name))
        return KM_SUCCESS;
    const Pb__Policy *present = NULL;
    KM_TRY(read_denying_policy(context, name, &present));
    for (size_t i = 0; present && i < present->n_deny; i++)
        if (!replacement || !has_denial(replacement, present->deny[i]))
            return km_fail(KM_DENIED,
                           "permission denied: the caller holds the policy '%s', so cannot change or remove its "
                           "denials; use a token that does not hold it",
                           name);
    return KM_SUCCESS;
}

const char *km_obstacle_to_changing_issuers(const km_grants *grants) {
    // An issuer vouches for callers in every namespace, and has coordinators call its URL.
    if (!grants->admin)
        return "only an admin of the default namespace can change issuers";
    // Whoever chooses an issuer's keys can log in to its roles, and would be rid of the denials.
    if (grants->denial_count > 0)
        return "a token whose policies have denials cannot change issuers";
    return NULL;
}
