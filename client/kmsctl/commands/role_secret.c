// kmsctl role secret, secrets and revoke-secret: the secrets of AppRoles.
#include "client/kmsctl/cli/output.h"

static const km_option create_options[] = {
    {"ttl", KM_OPTION_DURATION, "TIME", .help = "How long the secret works; by default until it is revoked."},
    {"uses", KM_OPTION_NUMBER, "N", .help = "How many logins it allows; by default any number.", .max = UINT32_MAX},
    {0},
};

static KM_RESULT create_secret(km_cli *cli) {
    Pb__CreateRoleSecretRequest request = PB__CREATE_ROLE_SECRET_REQUEST__INIT;
    request.role = km_cli_operand(cli, 0);
    request.ttl_seconds = km_cli_seconds(cli, "ttl");
    request.uses = (uint32_t)km_options_number(cli->options, "uses");
    Pb__CreateRoleSecretResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CREATE_ROLE_SECRET, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    km_cli_say("The role id is %s. The secret, whose accessor is %s, is shown only this once.", response->role_id,
               response->secret->accessor);
    km_cli_write_line(km_span_of(response->secret_id));
    return KM_SUCCESS;
}

static KM_RESULT list_secrets(km_cli *cli) {
    Pb__ListRoleSecretsRequest request = PB__LIST_ROLE_SECRETS_REQUEST__INIT;
    request.role = km_cli_operand(cli, 0);
    Pb__ListRoleSecretsResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_ROLE_SECRETS, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "ACCESSOR", "CREATED", "EXPIRES", "USES LEFT");
    for (size_t i = 0; i < response->n_secrets; i++) {
        const Pb__RoleSecret *secret = response->secrets[i];
        km_table_row(&table, secret->accessor, km_cli_time(cli, secret->create_time),
                     km_cli_time(cli, secret->expire_time),
                     secret->uses_left ? km_cli_number(cli, secret->uses_left) : "");
    }
    km_table_print(&table);
    return KM_SUCCESS;
}

static KM_RESULT revoke_secret(km_cli *cli) {
    Pb__RevokeRoleSecretRequest request = PB__REVOKE_ROLE_SECRET_REQUEST__INIT;
    request.role = km_cli_operand(cli, 0);
    request.accessor = km_cli_operand(cli, 1);
    KM_TRY(km_cli_confirm(cli, "This revokes the secret for good."));
    Pb__RevokeRoleSecretResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_REVOKE_ROLE_SECRET, &request, &response));
    km_cli_done(cli, response, "Revoked the secret. The tokens that it got work until they expire or are revoked.");
    return KM_SUCCESS;
}

const km_command km_role_secret_commands[] = {
    {.name = "role secret",
     .summary = "Make a secret for an AppRole, and print it.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl role secret backup --ttl 30d --json",
     .traits = KM_CLI_RPC,
     .options = create_options,
     .run = create_secret},
    {.name = "role secrets",
     .summary = "List the secrets of an AppRole, by their accessors.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl role secrets backup",
     .traits = KM_CLI_RPC,
     .run = list_secrets},
    {.name = "role revoke-secret",
     .summary = "End one secret of an AppRole.",
     .operands = "NAME ACCESSOR",
     .min_operands = 2,
     .max_operands = 2,
     .example = "kmsctl role revoke-secret backup 5f1c0a9e7b3d42c68e01f4a7",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .run = revoke_secret},
    {0},
};
