#include "coordinator/control/login/kmip_binding.h"

#include "common/checks/role_check.h"
#include "common/formats/message.h"
#include "store/documents.h"
#include "store/kmip_names.h"
#include "store/token_search.h"

// *out is NULL if the role is missing or has none. A role that fails authentication can be replaced too, and then only
// the index shows whether it had a binding. An empty one stands for that, since it equals no valid one.
static KM_RESULT read_binding(km_handler_context *context, const char *name, const Pb__KmipBinding **out) {
    Pb__Role *role = NULL;
    km_status status =
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, name, context->arena, &role);
    *out = status.code == KM_OK ? role->kmip : NULL;
    if (status.code != KM_DATA_LOSS)
        return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;

    bool has_none = false;
    KM_TRY(km_store_kmip_names_agree(context->store, context->namespace, name, NULL, &has_none));
    if (!has_none)
        *out = km_pb_new(context->arena, &pb__kmip_binding__descriptor);
    return KM_SUCCESS;
}

// A certificate that two roles match is refused. Its client would notice only when its present token ends, long after
// the change that locked it out.
static KM_RESULT check_no_overlap(km_handler_context *context, const char *role, const Pb__KmipBinding *binding) {
    km_kmip_name *rows = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_kmip_certificate_names(context->store, context->arena, &rows, &count));
    for (const km_kmip_name *row = rows; row < rows + count; row++) {
        if (strcmp(row->namespace, context->namespace) == 0 && strcmp(row->role, role) == 0)
            continue;
        for (size_t i = 0; i < binding->n_certificate_names; i++)
            if (km_role_patterns_nest(binding->certificate_names[i], row->name))
                return km_fail(KM_EXISTS,
                               "a certificate must match only one role, but the role '%s' of the namespace '%s' binds "
                               "the KMIP name '%.64s', which overlaps '%.64s'",
                               row->role, row->namespace, row->name, binding->certificate_names[i]);
    }
    return KM_SUCCESS;
}

km_status km_kmip_binding_replace(km_handler_context *context, const char *role, const Pb__KmipBinding *binding) {
    const Pb__KmipBinding *present = NULL;
    KM_TRY(read_binding(context, role, &present));

    // All namespaces' bindings are matched together. With a new name, a tenant could take another's clients or lock
    // them out. By removing one, it could hand its own to whichever pattern also matches them.
    bool may_bind = km_context_is_cluster_admin(context);
    bool is_changed = !km_messages_equal(present, binding);
    if (is_changed && !may_bind)
        return km_fail(KM_DENIED, "permission denied: only an admin of the default namespace can set, change or remove "
                                  "a role's KMIP binding");
    if (is_changed && binding)
        KM_TRY(check_no_overlap(context, role, binding));
    if (!present)
        return KM_SUCCESS;

    km_token_query query = {.namespace = context->namespace, .role = role, .kmip_certificate = "*"};
    Pb__RevokeTokensResponse revoked = PB__REVOKE_TOKENS_RESPONSE__INIT;
    const char *first = NULL;
    return km_store_revoke_tokens(context->store, &query, NULL, context->arena, &revoked, &first);
}
