#include "client/kmsctl/dev/kmip.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/kmsctl/formats/authority.h"
#include "common/objects/object_name.h"

#define CA_KEY "kmip/client-ca.key"
#define SERVER_CERT "kmip/server.crt"
#define SERVER_KEY "kmip/server.key"
#define CLIENT_NAME "kmip-dev" // Of the certificate, the policy and the role.
#define SCOPE "dev"
#define VALID_SECONDS (INT64_C(3650) * 86400)

bool km_dev_has_kmip(const km_dev *dev) {
    return km_dev_setting_number(dev, "kmip") != 0;
}

static bool exists(km_dev *dev, const char *name) {
    return access(km_dev_path(dev, name), F_OK) == 0;
}

static KM_RESULT issue(km_dev *dev, const km_certificate_order *order, const char *certificate, const char *key) {
    KM_AUTO(km_certified_key) authority = {0};
    KM_AUTO(km_certified_key) issued = {0};
    bool signs_itself = order->use == KM_CERTIFICATE_AUTHORITY;
    if (!signs_itself)
        KM_TRY(km_certified_key_read(km_dev_path(dev, KM_DEV_KMIP_CA), km_dev_path(dev, CA_KEY), &authority));
    KM_TRY(km_certified_key_make(order, signs_itself ? NULL : &authority, &issued));
    return km_certified_key_write(&issued, km_dev_path(dev, certificate), km_dev_path(dev, key), true);
}

km_status km_dev_make_kmip_certificates(km_dev *dev) {
    const km_certificate_order authority = {.use = KM_CERTIFICATE_AUTHORITY,
                                            .common_name = "Keymill KMIP development authority",
                                            .valid_seconds = VALID_SECONDS};
    const km_certificate_order server = {.use = KM_CERTIFICATE_SERVER,
                                         .common_name = "localhost",
                                         .dns_names = (const char *const[]){"localhost", NULL},
                                         .addresses = (const char *const[]){"127.0.0.1", NULL},
                                         .valid_seconds = VALID_SECONDS};
    const km_certificate_order client = {.use = KM_CERTIFICATE_CLIENT,
                                         .common_name = CLIENT_NAME,
                                         .dns_names = (const char *const[]){CLIENT_NAME, NULL},
                                         .valid_seconds = VALID_SECONDS};
    if (mkdir(km_dev_path(dev, "kmip"), S_IRWXU) != 0 && errno != EEXIST)
        return km_fail(KM_PRECONDITION, "cannot make %.160s: %m", km_dev_path(dev, "kmip"));

    bool is_new = !exists(dev, KM_DEV_KMIP_CA);
    if (is_new)
        KM_TRY(issue(dev, &authority, KM_DEV_KMIP_CA, CA_KEY));
    if (is_new || !exists(dev, SERVER_CERT) || !exists(dev, SERVER_KEY))
        KM_TRY(issue(dev, &server, SERVER_CERT, SERVER_KEY));
    if (is_new || !exists(dev, KM_DEV_KMIP_CLIENT_CERT) || !exists(dev, KM_DEV_KMIP_CLIENT_KEY))
        KM_TRY(issue(dev, &client, KM_DEV_KMIP_CLIENT_CERT, KM_DEV_KMIP_CLIENT_KEY));
    return KM_SUCCESS;
}

void km_dev_add_kmip_arguments(km_dev *dev, unsigned port, km_daemon *daemon) {
    km_daemon_add(daemon, "--kmip-listen", km_dev_text(dev, "127.0.0.1:%u", port));
    km_daemon_add(daemon, "--kmip-tls-cert", km_dev_path(dev, SERVER_CERT));
    km_daemon_add(daemon, "--kmip-tls-key", km_dev_path(dev, SERVER_KEY));
    km_daemon_add(daemon, "--kmip-client-ca", km_dev_path(dev, KM_DEV_KMIP_CA));
    km_daemon_add(daemon, "--kmip-tls-min-version", "1.2");
}

static KM_RESULT ensure_policy(km_client *admin, km_arena *arena) {
    Pb__GetPolicyRequest get = PB__GET_POLICY_REQUEST__INIT;
    get.name = CLIENT_NAME;
    void *response = NULL;
    km_status status = km_rpc(admin, KM_METHOD_GET_POLICY, &get, arena, &response);
    if (status.code != KM_NOT_FOUND)
        return status;

    const char *operations[] = {"key.create",    "key.import", "key.export", "key.describe", "key.list", "key.delete",
                                "object.update", "encrypt",    "decrypt",    "sign",         "verify",   "hmac",
                                "hmac.verify",   "aes.cbc",    "aes.nonce",  "hash",         "random"};
    Pb__Rule rule = PB__RULE__INIT;
    rule.operations = operations;
    rule.n_operations = KM_COUNT(operations);
    rule.keys = (const char *[]){KM_OBJECT_NAME_PREFIX SCOPE ".*"};
    rule.n_keys = 1;
    Pb__Policy policy = PB__POLICY__INIT;
    policy.name = CLIENT_NAME;
    policy.rules = (Pb__Rule *[]){&rule};
    policy.n_rules = 1;

    Pb__PutPolicyRequest put = PB__PUT_POLICY_REQUEST__INIT;
    put.policy = &policy;
    return km_rpc(admin, KM_METHOD_PUT_POLICY, &put, arena, &response);
}

km_status km_dev_bind_kmip_client(km_dev *dev, km_client *admin) {
    km_arena *arena = &dev->cli->arena;
    Pb__ListRolesRequest list = PB__LIST_ROLES_REQUEST__INIT;
    Pb__ListRolesResponse *present;
    KM_TRY(km_rpc(admin, KM_METHOD_LIST_ROLES, &list, arena, &present));
    KM_TRY(ensure_policy(admin, arena));
    for (size_t i = 0; i < present->n_roles; i++)
        if (strcmp(present->roles[i]->name, CLIENT_NAME) == 0)
            return KM_SUCCESS;

    const char *names[] = {CLIENT_NAME};
    Pb__KmipBinding binding = PB__KMIP_BINDING__INIT;
    binding.certificate_names = names;
    binding.n_certificate_names = 1;
    binding.scope = SCOPE;
    Pb__Role role = PB__ROLE__INIT;
    role.name = CLIENT_NAME;
    role.policies = names;
    role.n_policies = 1;
    role.kmip = &binding;

    Pb__PutRoleRequest put = PB__PUT_ROLE_REQUEST__INIT;
    put.role = &role;
    Pb__PutRoleResponse *response;
    km_status status = km_rpc(admin, KM_METHOD_PUT_ROLE, &put, arena, &response);
    // The user may have bound the certificate to a role of their own.
    return status.code == KM_EXISTS ? KM_SUCCESS : status;
}
