#include "common/protocol/method.h"

#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"

#define MESSAGES(stem) .request = &pb__##stem##_request__descriptor, .response = &pb__##stem##_response__descriptor

#define KM_OPERATION(constant, number, stem, ...) \
    [constant] = {.id = (constant), .kind = KM_KIND_DATA, MESSAGES(stem), __VA_ARGS__},

// A method that a coordinator answers itself. The stem names its messages.
#define METHOD(constant, rpc_name, stem, grant_name, kind_name, scope_name) \
    [KM_METHOD_##constant] = {.id = KM_METHOD_##constant,                   \
                              .name = (rpc_name),                           \
                              .grant = (grant_name),                        \
                              .kind = KM_KIND_##kind_name,                  \
                              .scope = KM_SCOPE_##scope_name,               \
                              MESSAGES(stem)}

const km_method km_methods[KM_METHOD_ID_LIMIT] = {
#include "common/protocol/operations.def"
    METHOD(CREATE_KEY, "CreateKey", create_key, "key.create", CHANGE, KEY),
    METHOD(DESCRIBE_KEY, "DescribeKey", describe_key, "key.describe", READ, KEY),
    METHOD(LIST_KEYS, "ListKeys", list_keys, "key.list", READ, SOME_KEYS),
    METHOD(ROTATE_KEY, "RotateKey", rotate_key, "key.rotate", CHANGE, KEY),
    METHOD(UPDATE_KEY, "UpdateKey", update_key, "key.update", CHANGE, KEY),
    METHOD(TRIM_KEY, "TrimKey", trim_key, "key.trim", CHANGE, KEY),
    METHOD(DELETE_KEY, "DeleteKey", delete_key, "key.delete", CHANGE, KEY),
    METHOD(UNDELETE_KEY, "UndeleteKey", undelete_key, "key.undelete", CHANGE, KEY),
    METHOD(GET_PUBLIC_KEY, "GetPublicKey", get_public_key, "key.public", READ, KEY),
    METHOD(EXPORT_KEY, "ExportKey", export_key, "key.export", READ, KEY),
    METHOD(GET_IMPORT_KEY, "GetImportKey", get_import_key, "key.import", READ, SOME_KEYS),
    METHOD(IMPORT_KEY, "ImportKey", import_key, "key.import", CHANGE, KEY),
    METHOD(IMPORT_KEY_VERSION, "ImportKeyVersion", import_key_version, "key.import", CHANGE, KEY),
    METHOD(UNTRIM_KEY, "UntrimKey", untrim_key, "key.untrim", CHANGE, KEY),
    METHOD(CREATE_CSR, "CreateCsr", create_csr, "key.csr", READ, KEY),
    METHOD(SET_CERTIFICATE_CHAIN, "SetCertificateChain", set_certificate_chain, "key.certificate", CHANGE, KEY),
    METHOD(GET_JWKS, "GetJwks", get_jwks, "jwks", READ, ANYONE),
    METHOD(SEARCH_KEYS, "SearchKeys", search_keys, "key.list", READ, SOME_KEYS),
    METHOD(CREATE_OBJECT, "CreateObject", create_object, "key.create", CHANGE, KEY),
    METHOD(DESCRIBE_OBJECT, "DescribeObject", describe_object, "key.describe", READ, KEY),
    METHOD(UPDATE_OBJECT, "UpdateObject", update_object, "object.update", CHANGE, KEY),
    METHOD(SET_OBJECT_STATE, "SetObjectState", set_object_state, "object.update", CHANGE, KEY),
    METHOD(EXPORT_OBJECT, "ExportObject", export_object, "key.export", READ, KEY),
    METHOD(DESTROY_OBJECT, "DestroyObject", destroy_object, "key.delete", CHANGE, KEY),
    METHOD(LIST_CARDS, "ListCards", list_cards, "card.list", READ, CLUSTER),
    METHOD(CREATE_NAMESPACE, "CreateNamespace", create_namespace, "namespace.create", CHANGE, CLUSTER),
    METHOD(LIST_NAMESPACES, "ListNamespaces", list_namespaces, "namespace.list", READ, CLUSTER),
    METHOD(DELETE_NAMESPACE, "DeleteNamespace", delete_namespace, "namespace.delete", CHANGE, CLUSTER),
    METHOD(PUT_POLICY, "PutPolicy", put_policy, "policy.write", CHANGE, NAMESPACE),
    METHOD(GET_POLICY, "GetPolicy", get_policy, "policy.read", READ, NAMESPACE),
    METHOD(LIST_POLICIES, "ListPolicies", list_policies, "policy.read", READ, NAMESPACE),
    METHOD(DELETE_POLICY, "DeletePolicy", delete_policy, "policy.delete", CHANGE, NAMESPACE),
    METHOD(CREATE_TOKEN, "CreateToken", create_token, "token.create", CHANGE, NAMESPACE),
    METHOD(DESCRIBE_SELF, "DescribeSelf", describe_self, "self.describe", READ, SELF),
    METHOD(RENEW_SELF, "RenewSelf", renew_self, "self.renew", CHANGE, SELF),
    METHOD(REVOKE_SELF, "RevokeSelf", revoke_self, "self.revoke", CHANGE, SELF),
    METHOD(LIST_TOKENS, "ListTokens", list_tokens, "token.list", READ, NAMESPACE),
    METHOD(REVOKE_TOKEN, "RevokeToken", revoke_token, "token.revoke", CHANGE, NAMESPACE),
    METHOD(PUT_ROLE, "PutRole", put_role, "role.write", CHANGE, NAMESPACE),
    METHOD(LIST_ROLES, "ListRoles", list_roles, "role.read", READ, NAMESPACE),
    METHOD(DELETE_ROLE, "DeleteRole", delete_role, "role.delete", CHANGE, NAMESPACE),
    METHOD(LOGIN, "Login", login, "login", CHANGE, ANYONE),
    METHOD(REVOKE_TOKENS, "RevokeTokens", revoke_tokens, "token.revoke", CHANGE, NAMESPACE),
    METHOD(PUT_ISSUER, "PutIssuer", put_issuer, "issuer.write", CHANGE, CLUSTER),
    METHOD(LIST_ISSUERS, "ListIssuers", list_issuers, "issuer.read", READ, NAMESPACE),
    METHOD(DELETE_ISSUER, "DeleteIssuer", delete_issuer, "issuer.delete", CHANGE, CLUSTER),
    METHOD(CREATE_ROLE_SECRET, "CreateRoleSecret", create_role_secret, "role.secret", CHANGE, NAMESPACE),
    METHOD(LIST_ROLE_SECRETS, "ListRoleSecrets", list_role_secrets, "role.secret", READ, NAMESPACE),
    METHOD(REVOKE_ROLE_SECRET, "RevokeRoleSecret", revoke_role_secret, "role.secret", CHANGE, NAMESPACE),
    METHOD(DESCRIBE_LOGIN, "DescribeLogin", describe_login, "login", READ, ANYONE),
    METHOD(GET_AUTHORIZATION_URL, "GetAuthorizationUrl", get_authorization_url, "login", READ, ANYONE),
    METHOD(LOGIN_WITH_CODE, "LoginWithCode", login_with_code, "login", CHANGE, ANYONE),
    METHOD(LIST_AUDIT, "ListAudit", list_audit, "audit.read", READ, NAMESPACE),
    METHOD(VERIFY_AUDIT, "VerifyAudit", verify_audit, "audit.verify", READ, CLUSTER),
    METHOD(PRUNE_AUDIT, "PruneAudit", prune_audit, "audit.prune", CHANGE, CLUSTER),
    METHOD(CHECK_ACCESS, "CheckAccess", check_access, "policy.read", READ, NAMESPACE),
    METHOD(LIST_OWN_GRANTS, "ListOwnGrants", list_own_grants, "self.describe", READ, SELF),
    METHOD(CHECK_POLICY, "CheckPolicy", check_policy, "policy.write", READ, NAMESPACE),
    METHOD(LIST_KEY_RULES, "ListKeyRules", list_key_rules, "policy.read", READ, NAMESPACE),
    METHOD(GET_CLUSTER_STATUS, "GetClusterStatus", get_cluster_status, "cluster.status", READ, CLUSTER),
    METHOD(DRAIN, "Drain", drain, "cluster.drain", CHANGE, CLUSTER),
    METHOD(REVOKE_CERTIFICATE, "RevokeCertificate", revoke_certificate, "certificate.revoke", CHANGE, CLUSTER),
    METHOD(LIST_REVOKED_CERTIFICATES, "ListRevokedCertificates", list_revoked_certificates, "certificate.list", READ,
           CLUSTER),
};

const char *const km_extra_grants[KM_EXTRA_GRANT_COUNT] = {
    [KM_WRAPPED_DATA_KEY] = KM_GRANT_WRAPPED_DATA_KEY,
    [KM_AES_CBC] = "aes.cbc",
    [KM_AES_NONCE] = "aes.nonce",
};

const km_method *km_method_by_name(km_span name) {
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++)
        if (km_methods[id].name && km_span_is(name, km_methods[id].name))
            return &km_methods[id];
    return NULL;
}

bool km_method_takes_key_id(const km_method *method) {
    if (method->kind == KM_KIND_DATA)
        return method->operation.key_use != 0;
    return method->id == KM_METHOD_UPDATE_KEY || method->id == KM_METHOD_DELETE_KEY ||
           method->id == KM_METHOD_EXPORT_KEY;
}
