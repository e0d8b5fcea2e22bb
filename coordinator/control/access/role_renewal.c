#include "coordinator/control/access/role_renewal.h"

#include "store/documents.h"
#include "store/issuers.h"

static bool includes_all(const char *const *names, size_t count, const char *const *others, size_t other_count) {
    for (size_t i = 0; i < other_count; i++) {
        size_t at = 0;
        while (at < count && strcmp(names[at], others[i]) != 0)
            at++;
        if (at == count)
            return false;
    }
    return true;
}

bool km_role_has_policies(const Pb__Role *role, const char *const *policies, size_t count) {
    return includes_all(role->policies, role->n_policies, policies, count) &&
           includes_all(policies, count, role->policies, role->n_policies);
}

km_status km_check_role_renews(km_handler_context *context, const Pb__Token *token) {
    // A token that descends from a login has the role too, and never outlives its parent.
    if (!*token->role || *token->parent_accessor)
        return KM_SUCCESS;

    Pb__Role *role = NULL;
    km_stored_issuer issuer;
    km_status status =
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, token->namespace_, token->role, context->arena, &role);
    if (status.code == KM_OK && *role->issuer)
        status = km_store_read_issuer(context->store, role->issuer, context->arena, &issuer);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_PRECONDITION, "the token's role, or its issuer, was deleted; log in again");
    KM_TRY(status);
    if (!km_role_has_policies(role, token->policies, token->n_policies))
        return km_fail(KM_PRECONDITION, "the token's role has other policies by now; log in again");
    return KM_SUCCESS;
}
