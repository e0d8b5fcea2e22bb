#include "coordinator/control/access/role_renewal.h"

#include "common/base/name.h"
#include "coordinator/control/access/principals.h"
#include "store/documents.h"
#include "store/issuers.h"

static bool includes_all(const char *const *names, size_t count, const char *const *others, size_t other_count) {
    for (size_t i = 0; i < other_count; i++)
        if (!km_names_include(names, count, others[i]))
            return false;
    return true;
}

bool km_role_has_policies(const Pb__Role *role, const char *const *policies, size_t count) {
    return includes_all(role->policies, role->n_policies, policies, count) &&
           includes_all(policies, count, role->policies, role->n_policies);
}

static bool has_lower_limits(const Pb__Role *role, const Pb__Token *token) {
    int64_t max_age = (int64_t)KM_MAX(role->ttl_seconds, role->max_ttl_seconds);
    bool is_slower = role->rate_limit && (!token->rate_limit || role->rate_limit < token->rate_limit);
    return is_slower || role->ttl_seconds < token->ttl_seconds || token->create_time + max_age < token->max_expire_time;
}

km_status km_check_role_renews(km_handler_context *context, const Pb__Token *token) {
    // A token that descends from a login has the role too, and never outlives its parent.
    if (!*token->role || *token->parent_accessor)
        return KM_SUCCESS;

    km_span principal = km_span_of(token->principal);
    Pb__Role *role = NULL;
    km_stored_issuer issuer;
    km_status status =
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, token->namespace_, token->role, context->arena, &role);
    if (status.code == KM_OK && *role->issuer && km_principal_is_from_jwt(principal))
        status = km_store_read_issuer(context->store, role->issuer, context->arena, &issuer);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_PRECONDITION, "the token's role, or its issuer, was deleted; log in again");
    KM_TRY(status);
    if (!km_role_has_policies(role, token->policies, token->n_policies))
        return km_fail(KM_PRECONDITION, "the token's role has other policies by now; log in again");
    if (!km_role_admits_principal(role, principal))
        return km_fail(KM_PRECONDITION, "the token's role no longer admits its principal; log in again");
    if (has_lower_limits(role, token))
        return km_fail(KM_PRECONDITION, "the token's role has lower limits by now; log in again");
    return KM_SUCCESS;
}
