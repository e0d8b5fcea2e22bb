// Which handler serves which method, and the options that handlers and housekeeping read.
#include "coordinator/control/access/issuer_keys.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/handlers.h"
#include "coordinator/control/keys/key_response.h"

#define TEN_YEARS_MS (INT64_C(3650) * 86400 * 1000)

const km_option km_control_options[] = {
    {"deletion-wait", KM_OPTION_DURATION, "TIME", "7d",
     "How long a deleted key or a trimmed version can be brought back.", .min = 1000, .max = TEN_YEARS_MS},
    {"promotion-wait", KM_OPTION_DURATION, "TIME", "5m",
     "How long a version from an automatic rotation exists before it becomes primary.", .min = 1000,
     .max = INT64_C(86400) * 1000},
    {"min-rotation-period", KM_OPTION_DURATION, "TIME", "1h", "The shortest rotation period that a key may be given.",
     .min = 1000, .max = TEN_YEARS_MS},
    {"jwt-keys", KM_OPTION_TEXT, "FILE", .help = "The public keys that sign service-account tokens, as JWKS or PEM."},
    {"jwt-issuer", KM_OPTION_TEXT, "URL", .help = "The issuer that service-account tokens must name."},
    {0},
};

km_status km_control_check_options(const km_options *options) {
    const char *path = km_options_text(options, "jwt-keys");
    if (!path != !km_options_text(options, "jwt-issuer"))
        return km_fail(KM_INVALID, "service-account logins need both --jwt-keys and --jwt-issuer");
    KM_AUTO(km_issuer_keys) keys = {0};
    km_status status = path ? km_issuer_keys_load(path, &keys) : KM_SUCCESS;
    return status.code == KM_OK ? status
                                : km_fail(status.code, "cannot use --jwt-keys %.100s: %s", path, status.message);
}

static km_handler *const handlers[KM_METHOD_ID_LIMIT] = {
    [KM_METHOD_CREATE_KEY] = km_handle_create_key,
    [KM_METHOD_DESCRIBE_KEY] = km_handle_describe_key,
    [KM_METHOD_LIST_KEYS] = km_handle_list_keys,
    [KM_METHOD_ROTATE_KEY] = km_handle_rotate_key,
    [KM_METHOD_UPDATE_KEY] = km_handle_update_key,
    [KM_METHOD_TRIM_KEY] = km_handle_trim_key,
    [KM_METHOD_UNTRIM_KEY] = km_handle_untrim_key,
    [KM_METHOD_DELETE_KEY] = km_handle_delete_key,
    [KM_METHOD_UNDELETE_KEY] = km_handle_undelete_key,
    [KM_METHOD_GET_PUBLIC_KEY] = km_handle_get_public_key,
    [KM_METHOD_EXPORT_KEY] = km_handle_export_key,
    [KM_METHOD_GET_IMPORT_KEY] = km_handle_get_import_key,
    [KM_METHOD_IMPORT_KEY] = km_handle_import_key,
    [KM_METHOD_IMPORT_KEY_VERSION] = km_handle_import_key_version,
    [KM_METHOD_LIST_CARDS] = km_handle_list_cards,
    [KM_METHOD_CREATE_NAMESPACE] = km_handle_create_namespace,
    [KM_METHOD_LIST_NAMESPACES] = km_handle_list_namespaces,
    [KM_METHOD_DELETE_NAMESPACE] = km_handle_delete_namespace,
    [KM_METHOD_PUT_POLICY] = km_handle_put_policy,
    [KM_METHOD_GET_POLICY] = km_handle_get_policy,
    [KM_METHOD_LIST_POLICIES] = km_handle_list_policies,
    [KM_METHOD_DELETE_POLICY] = km_handle_delete_policy,
    [KM_METHOD_CREATE_TOKEN] = km_handle_create_token,
    [KM_METHOD_DESCRIBE_SELF] = km_handle_describe_self,
    [KM_METHOD_RENEW_SELF] = km_handle_renew_self,
    [KM_METHOD_REVOKE_SELF] = km_handle_revoke_self,
    [KM_METHOD_LIST_TOKENS] = km_handle_list_tokens,
    [KM_METHOD_REVOKE_TOKEN] = km_handle_revoke_token,
    [KM_METHOD_PUT_ROLE] = km_handle_put_role,
    [KM_METHOD_LIST_ROLES] = km_handle_list_roles,
    [KM_METHOD_DELETE_ROLE] = km_handle_delete_role,
    [KM_METHOD_LOGIN] = km_handle_login,
    [KM_METHOD_LIST_AUDIT] = km_handle_list_audit,
    [KM_METHOD_VERIFY_AUDIT] = km_handle_verify_audit,
    [KM_METHOD_GET_CLUSTER_STATUS] = km_handle_get_cluster_status,
    [KM_METHOD_DRAIN] = km_handle_drain,
    [KM_METHOD_REVOKE_CERTIFICATE] = km_handle_revoke_certificate,
    [KM_METHOD_LIST_REVOKED_CERTIFICATES] = km_handle_list_revoked_certificates,
};

static KM_RESULT handle_once(km_control *control, const void *request, void *response) {
    km_handler *handler = handlers[control->method->id];
    if (km_is_key_change(control->method))
        return km_run_key_change(control, handler, request, response);
    return km_run_once(control, handler, request, response);
}

km_handler *km_handler_of(km_method_id method) {
    if (!km_method_by_id(method) || !handlers[method])
        return NULL;
    return km_methods[method].kind == KM_KIND_CHANGE ? handle_once : handlers[method];
}
