#include "coordinator/control/handler_table.h"

#include "coordinator/control/access/handlers.h"
#include "coordinator/control/cards/handlers.h"
#include "coordinator/control/cluster/handlers.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_response.h"
#include "coordinator/control/login/handlers.h"
#include "coordinator/control/objects/handlers.h"
#include "coordinator/control/objects/object_change.h"

// Each row has a method's name, its function, and any further fields of its km_handler.
#define HANDLERS(ROW)                                                                 \
    ROW(CreateKey, km_handle_create_key, .waits_for_worker = true)                    \
    ROW(DescribeKey, km_handle_describe_key)                                          \
    ROW(ListKeys, km_handle_list_keys)                                                \
    ROW(RotateKey, km_handle_rotate_key, .waits_for_worker = true)                    \
    ROW(UpdateKey, km_handle_update_key)                                              \
    ROW(TrimKey, km_handle_trim_key)                                                  \
    ROW(UntrimKey, km_handle_untrim_key)                                              \
    ROW(CreateCsr, km_handle_create_csr, .waits_for_worker = true)                    \
    ROW(SetCertificateChain, km_handle_set_certificate_chain)                         \
    ROW(DeleteKey, km_handle_delete_key)                                              \
    ROW(UndeleteKey, km_handle_undelete_key)                                          \
    ROW(GetPublicKey, km_handle_get_public_key)                                       \
    ROW(ExportKey, km_handle_export_key, .waits_for_worker = true)                    \
    ROW(GetImportKey, km_handle_get_import_key)                                       \
    ROW(ImportKey, km_handle_import_key, .waits_for_worker = true)                    \
    ROW(ImportKeyVersion, km_handle_import_key_version, .waits_for_worker = true)     \
    ROW(SearchKeys, km_handle_search_keys)                                            \
    ROW(CreateObject, km_handle_create_object, .waits_for_worker = true)              \
    ROW(DescribeObject, km_handle_describe_object)                                    \
    ROW(UpdateObject, km_handle_update_object)                                        \
    ROW(SetObjectState, km_handle_set_object_state)                                   \
    ROW(ExportObject, km_handle_export_object, .waits_for_worker = true)              \
    ROW(DestroyObject, km_handle_destroy_object)                                      \
    ROW(ListCards, km_handle_list_cards, .waits_for_worker = true)                    \
    ROW(CreateNamespace, km_handle_create_namespace)                                  \
    ROW(ListNamespaces, km_handle_list_namespaces)                                    \
    ROW(DeleteNamespace, km_handle_delete_namespace)                                  \
    ROW(PutPolicy, km_handle_put_policy)                                              \
    ROW(GetPolicy, km_handle_get_policy)                                              \
    ROW(ListPolicies, km_handle_list_policies)                                        \
    ROW(DeletePolicy, km_handle_delete_policy)                                        \
    ROW(CreateToken, km_handle_create_token, .secret = &km_created_token_secret)      \
    ROW(DescribeSelf, km_handle_describe_self)                                        \
    ROW(RenewSelf, km_handle_renew_self)                                              \
    ROW(RevokeSelf, km_handle_revoke_self)                                            \
    ROW(ListTokens, km_handle_list_tokens)                                            \
    ROW(RevokeToken, km_handle_revoke_token)                                          \
    ROW(PutRole, km_handle_put_role)                                                  \
    ROW(ListRoles, km_handle_list_roles)                                              \
    ROW(DeleteRole, km_handle_delete_role)                                            \
    ROW(Login, km_handle_login, .secret = &km_login_secret)                           \
    ROW(RevokeTokens, km_handle_revoke_tokens)                                        \
    ROW(PutIssuer, km_handle_put_issuer, .waits_for_issuer = true)                    \
    ROW(ListIssuers, km_handle_list_issuers)                                          \
    ROW(DeleteIssuer, km_handle_delete_issuer)                                        \
    ROW(CreateRoleSecret, km_handle_create_role_secret, .secret = &km_role_secret_id) \
    ROW(ListRoleSecrets, km_handle_list_role_secrets)                                 \
    ROW(RevokeRoleSecret, km_handle_revoke_role_secret)                               \
    ROW(DescribeLogin, km_handle_describe_login)                                      \
    ROW(GetAuthorizationUrl, km_handle_get_authorization_url)                         \
    ROW(LoginWithCode, km_handle_login_with_code, .secret = &km_code_login_secret)    \
    ROW(CheckAccess, km_handle_check_access)                                          \
    ROW(ListOwnGrants, km_handle_list_own_grants)                                     \
    ROW(CheckPolicy, km_handle_check_policy)                                          \
    ROW(ListKeyRules, km_handle_list_key_rules)                                       \
    ROW(ListAudit, km_handle_list_audit)                                              \
    ROW(VerifyAudit, km_handle_verify_audit)                                          \
    ROW(PruneAudit, km_handle_prune_audit)                                            \
    ROW(GetClusterStatus, km_handle_get_cluster_status)                               \
    ROW(Drain, km_handle_drain)                                                       \
    ROW(RevokeCertificate, km_handle_revoke_certificate)                              \
    ROW(ListRevokedCertificates, km_handle_list_revoked_certificates)

// The name in a row gives both the method and the types that its function must take, so a function in the wrong row
// does not compile. This adapter is the one place where a request and a response get their types back.
#define DEFINE_ADAPTER(Method, function, ...)                                                                          \
    typedef km_status Method##_handler(km_handler_context *, const Pb__##Method##Request *, Pb__##Method##Response *); \
    _Static_assert(__builtin_types_compatible_p(typeof(function), Method##_handler),                                   \
                   #function " does not take the request and the response of " #Method);                               \
    static KM_RESULT run_##Method(km_handler_context *context, const void *request, void *response) {                  \
        return function(context, request, response);                                                                   \
    }
HANDLERS(DEFINE_ADAPTER)

#define DEFINE_ROW(Method, function, ...) {.method_name = #Method, .run = run_##Method, __VA_ARGS__},
static const km_handler handlers[] = {HANDLERS(DEFINE_ROW)};

const km_handler *km_handler_of(const km_method *method) {
    for (size_t i = 0; i < KM_COUNT(handlers); i++)
        if (strcmp(handlers[i].method_name, method->name) == 0)
            return &handlers[i];
    return NULL;
}

km_status km_handler_run(km_handler_context *context, const void *request, void *response) {
    KM_TRY(km_is_key_change(context->method) ? km_run_key_change(context, request, response)
                                             : km_run_once(context, request, response));
    km_objects_show_present_state(context, response);
    return KM_SUCCESS;
}
