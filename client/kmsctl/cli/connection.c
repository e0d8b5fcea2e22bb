// A command's client, and whose token it has: one that was given, one from a role's login, or a person's saved one.
#include <errno.h>
#include <time.h>

#include "client/kmsctl/cli/command.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/cli/role_tokens.h"
#include "client/lib/login.h"
#include "client/lib/unreachable.h"

km_client_config km_cli_client_config(const km_cli *cli) {
    return km_client_options_read(cli->options);
}

// A role with nothing to prove it is the one that the person logged in to, or else fails at the coordinator.
static KM_RESULT find_saved_login(km_cli *cli, const km_client_config *config) {
    bool has_proof = km_config_has_approle(config) || (config->role && (config->jwt_file || config->cert_file));
    const char *path = NULL;
    if (config->token || config->token_file || has_proof ||
        km_saved_login_path(config, &cli->arena, &path).code != KM_OK)
        return KM_SUCCESS;
    km_saved_login login;
    KM_TRY(km_saved_login_check_private(path));
    KM_TRY(km_saved_login_read(path, &cli->arena, &login));
    if (login.token && (!config->role || strcmp(config->role, login.role) == 0))
        cli->saved_login = login;
    return KM_SUCCESS;
}

km_status km_cli_connect(km_cli *cli) {
    if (cli->client)
        return km_role_tokens_check_not_interrupted();
    km_client_config given = km_cli_client_config(cli), config = given;
    KM_TRY(km_client_config_complete(&config));
    KM_TRY(find_saved_login(cli, &config));
    given.token = cli->saved_login.token;
    given.timeout_ms = config.timeout_ms;
    if (!given.token && km_config_logs_in(&config))
        return km_role_tokens_open_client(&given, &cli->client);
    return km_client_open_with(&given, &cli->client);
}

// A second login would look for the role in that other namespace, and spend another use of an AppRole's secret.
km_status km_cli_connect_in(km_cli *cli, const char *namespace, km_client **out) {
    KM_AUTO(km_secret) token = {0};
    KM_TRY(km_cli_connect(cli));
    KM_TRY(km_channel_copy_token(cli->client->channel, &token));
    if (token.len == 0) { // The first call logs in.
        km_secret_free(&token);
        KM_TRY(km_cli_call(cli, KM_METHOD_DESCRIBE_SELF, NULL, NULL));
        KM_TRY(km_channel_copy_token(cli->client->channel, &token));
    }
    km_client_config config = km_cli_client_config(cli);
    config.token = (const char *)token.data;
    config.namespace_name = namespace;
    return km_client_open_with(&config, out);
}

km_status km_cli_explain_failure(km_cli *cli, km_status status) {
    const km_saved_login *login = &cli->saved_login;
    // The refusal may have been another server's, such as Vault's.
    if (status.code != KM_UNAUTHENTICATED || !login->token ||
        km_cli_call(cli, KM_METHOD_DESCRIBE_SELF, NULL, NULL).code != KM_UNAUTHENTICATED)
        return status;
    bool expired = login->expire_time != 0 && login->expire_time <= time(NULL);
    return km_fail(KM_UNAUTHENTICATED, "your login %s; run 'kmsctl login --role %.128s'",
                   expired ? "has expired" : "was revoked", login->role);
}

void km_cli_disconnect(km_cli *cli) {
    km_role_tokens_revoke();
    km_client_free(&cli->client);
}

// These are how a load balancer with nothing behind it fails: it refuses the connection, rejects it or drops it.
static bool may_be_load_balancer(const char *message) {
    const char *const causes[] = {KM_NOTHING_ANSWERS, KM_STILL_CONNECTING, strerror(EHOSTUNREACH), strerror(EPERM)};
    if (!strstr(message, KM_UNREACHABLE) || strstr(message, "ipc://"))
        return false;
    for (size_t i = 0; i < KM_COUNT(causes); i++)
        if (strstr(message, causes[i]))
            return true;
    return false;
}

void km_cli_report_failure(const km_status *failure) {
    km_cli_say("kmsctl: %s", failure->message);
    if (km_rpc_refused_new_field(failure) && strstr(failure->message, "in this version of Keymill"))
        km_cli_say("The coordinator is older than this kmsctl. Upgrade it, or leave out the option that it lacks.");
    if (may_be_load_balancer(failure->message))
        km_cli_say("If that address is a Kubernetes Service or a load balancer, the cause may be that no worker runs: "
                   "it passes calls only to ready coordinators, and none is ready without a worker. Check the workers, "
                   "or run 'kmsctl cluster status' with a coordinator's own address (the headless Service) as --addr.");
}
