// PutRole, ListRoles and DeleteRole.
#include <openssl/rand.h>

#include "common/base/name.h"
#include "common/checks/role_check.h"
#include "common/formats/encoding.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/handlers.h"
#include "coordinator/control/login/kmip_binding.h"
#include "coordinator/control/login/role_giver.h"
#include "store/documents.h"
#include "store/issuers.h"
#include "store/role_secrets.h"

static void append_list(km_buffer *text, const char *name, const char *const *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        km_buffer_printf(text, "%s%s", i ? "," : name, items[i]);
}

static const char *summarize(const Pb__Role *role, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    append_list(&text, "policies=", role->policies, role->n_policies);
    km_buffer_printf(&text, " ttl_seconds=%llu audience=%s", (unsigned long long)role->ttl_seconds, role->audience);
    if (role->max_ttl_seconds)
        km_buffer_printf(&text, " max_ttl_seconds=%llu", (unsigned long long)role->max_ttl_seconds);
    if (role->approle)
        km_buffer_append_text(&text, " approle=yes");
    if (*role->issuer)
        km_buffer_printf(&text, " issuer=%s", role->issuer);
    if (*role->principal_claim)
        km_buffer_printf(&text, " principal_claim=%s", role->principal_claim);
    for (size_t i = 0; i < role->n_claims; i++)
        append_list(&text, km_arena_printf(arena, " claim:%s=", role->claims[i]->name), role->claims[i]->patterns,
                    role->claims[i]->n_patterns);
    append_list(&text, " certificate_names=", role->certificate_names, role->n_certificate_names);
    append_list(&text, " service_accounts=", role->service_accounts, role->n_service_accounts);
    if (role->kmip) {
        km_buffer_printf(&text, " kmip_scope=%s%s", role->kmip->scope,
                         role->kmip->forbid_export ? " kmip_forbid_export=yes" : "");
        append_list(&text, " kmip_certificate_names=", role->kmip->certificate_names, role->kmip->n_certificate_names);
        append_list(&text, " kmip_common_names=", role->kmip->common_names, role->kmip->n_common_names);
    }
    return km_arena_text(arena, km_buffer_span(&text));
}

// In the form of a UUID, as Vault's are.
static KM_RESULT draw_role_id(km_arena *arena, const char **out) {
    uint8_t random[16];
    if (RAND_bytes(random, sizeof random) != 1)
        return km_fail_openssl("draw a role id");
    const char *hex = km_hex_text(KM_SPAN(random), arena);
    *out = km_arena_printf(arena, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
    return KM_SUCCESS;
}

// Writing an AppRole again keeps its id and its secrets, which its clients hold. A role that fails authentication can
// be replaced too.
static KM_RESULT replace_approle(km_handler_context *context, Pb__Role *role, size_t *ended_secrets) {
    Pb__Role *present = NULL;
    km_status status = km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, role->name,
                                              context->arena, &present);
    if (status.code != KM_OK && status.code != KM_NOT_FOUND && status.code != KM_DATA_LOSS)
        return status;
    // Release 1.0.0 leaves the secrets behind when it writes over an AppRole.
    if (!role->approle || (status.code == KM_OK && !present->approle))
        KM_TRY(km_store_delete_role_secrets(context->store, context->namespace, role->name, ended_secrets));

    if (!role->approle || *role->role_id)
        return KM_SUCCESS;
    if (status.code != KM_OK || !present->approle)
        return draw_role_id(context->arena, &role->role_id);
    role->role_id = present->role_id;
    return KM_SUCCESS;
}

km_status km_handle_put_role(km_handler_context *context, const Pb__PutRoleRequest *request,
                             Pb__PutRoleResponse *response) {
    Pb__Role *role = request->role;
    KM_TRY(km_role_check(role));
    KM_TRY(km_role_check_giver(context, role));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_issuer issuer;
    if (*role->issuer)
        KM_TRY(km_store_read_issuer(context->store, role->issuer, context->arena, &issuer));
    size_t ended_secrets = 0;
    KM_TRY(km_kmip_binding_replace(context, role->name, role->kmip));
    KM_TRY(replace_approle(context, role, &ended_secrets));
    KM_TRY(km_store_put_role(context->store, context->namespace, role));

    response->role = role;
    const char *detail = summarize(role, context->arena);
    if (ended_secrets > 0)
        detail = km_arena_printf(context->arena, "revoked_secrets=%zu %s", ended_secrets, detail);
    return km_commit(context, &change, response, (km_audit_note){.subject = role->name, .detail = detail});
}

km_status km_handle_list_roles(km_handler_context *context, const Pb__ListRolesRequest *request,
                               Pb__ListRolesResponse *response) {
    (void)request;
    return km_store_list_roles(context->store, context->namespace, context->arena, &response->roles,
                               &response->n_roles);
}

km_status km_handle_delete_role(km_handler_context *context, const Pb__DeleteRoleRequest *request,
                                Pb__DeleteRoleResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->name), "role"));
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_kmip_binding_replace(context, request->name, NULL));
    KM_TRY(km_store_delete_document(context->store, KM_DOCUMENT_ROLE, context->namespace, request->name));
    return km_commit(context, &change, response, (km_audit_note){.subject = request->name});
}
