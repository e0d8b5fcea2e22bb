// kmsctl token: the life of a token.
#include "client/kmsctl/cli/paging.h"
#include "client/kmsctl/commands/token_descendants.h"

static const char *expiry(km_cli *cli, const Pb__Token *token) {
    return token->expire_time ? km_cli_time(cli, token->expire_time) : "never";
}

static const km_option create_token_options[] = {
    {"policy", KM_OPTION_LIST, "NAMES", .help = "Its policies.", .required = true},
    {"principal", KM_OPTION_TEXT, "NAME", .help = "Who holds it, for the audit log and the rate limit."},
    {"ttl", KM_OPTION_DURATION, "TIME", .help = "Its lifetime, if not 30 days.", .min = 1000},
    {"max-ttl", KM_OPTION_DURATION, "TIME", .help = "No renewal reaches past this age.", .min = 1000},
    {"renewable", KM_OPTION_SWITCH, .fallback = "true", .help = "Whether its holder may renew it."},
    {"never-expires", KM_OPTION_SWITCH, .help = "Give it no lifetime."},
    {"rate-limit", KM_OPTION_NUMBER, "N", .help = "Calls a second on each coordinator.", .max = UINT32_MAX},
    {0},
};

static KM_RESULT create_token(km_cli *cli) {
    Pb__CreateTokenRequest request = PB__CREATE_TOKEN_REQUEST__INIT;
    km_cli_strings(cli, "policy", &request.policies, &request.n_policies);
    if (km_cli_given(cli, "principal"))
        request.principal = km_options_text(cli->options, "principal");
    request.ttl_seconds = km_cli_seconds(cli, "ttl");
    request.max_ttl_seconds = km_cli_seconds(cli, "max-ttl");
    request.not_renewable = !km_options_switch(cli->options, "renewable");
    request.never_expires = km_cli_given(cli, "never-expires");
    request.rate_limit = (uint32_t)km_options_number(cli->options, "rate-limit");

    Pb__CreateTokenResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CREATE_TOKEN, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    km_cli_write_line(km_span_of(response->secret));
    km_cli_say("The token is shown this once. Accessor: %s. Expires: %s.", response->token->accessor,
               expiry(cli, response->token));
    return KM_SUCCESS;
}

static KM_RESULT describe_token(km_cli *cli) {
    Pb__DescribeSelfRequest request = PB__DESCRIBE_SELF_REQUEST__INIT;
    Pb__DescribeSelfResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DESCRIBE_SELF, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    const Pb__Token *token = response->token;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "accessor", token->accessor);
    km_table_row(&table, "namespace", token->namespace_);
    km_table_row(&table, "principal", token->principal);
    km_table_row(&table, "policies", km_cli_join(cli, token->policies, token->n_policies));
    km_table_row(&table, "created", km_cli_time(cli, token->create_time));
    km_table_row(&table, "expires", expiry(cli, token));
    km_table_row(&table, "renewable", km_cli_yes_no(token->renewable));
    km_table_row(&table, "renewable until", km_cli_time(cli, token->max_expire_time));
    km_table_row(&table, "rate limit", token->rate_limit ? km_cli_number(cli, token->rate_limit) : "");
    km_table_print(&table);
    return KM_SUCCESS;
}

static const km_option renew_token_options[] = {
    {"ttl", KM_OPTION_DURATION, "TIME", .help = "From now, if less than the token's own lifetime.", .min = 1000},
    {0},
};

static KM_RESULT renew_token(km_cli *cli) {
    Pb__RenewSelfRequest request = PB__RENEW_SELF_REQUEST__INIT;
    request.ttl_seconds = km_cli_seconds(cli, "ttl");
    Pb__RenewSelfResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_RENEW_SELF, &request, &response));
    km_cli_done(cli, response, "Renewed. Expires: %s.", expiry(cli, response->token));
    return KM_SUCCESS;
}

static void add_token(km_cli *cli, km_table *table, const void *item) {
    const Pb__Token *token = item;
    km_table_row(table, token->accessor, token->principal, km_cli_join(cli, token->policies, token->n_policies),
                 expiry(cli, token));
}

static KM_RESULT list_tokens(km_cli *cli) {
    Pb__ListTokensRequest request = PB__LIST_TOKENS_REQUEST__INIT;
    const char *const headings[] = {"ACCESSOR", "PRINCIPAL", "POLICIES", "EXPIRES", NULL};
    return km_listing_print(
        cli, &(km_listing){.method = KM_METHOD_LIST_TOKENS, .headings = headings, .add_row = add_token}, &request);
}

static const km_option revoke_token_options[] = {
    {"self", KM_OPTION_SWITCH, .help = "Revoke the token in use."},
    {"descendants", KM_OPTION_SWITCH, .help = "Also revoke the tokens that it made, those that they made, and so on."},
    {0},
};

static KM_RESULT revoke_token(km_cli *cli) {
    Pb__RevokeSelfRequest own = PB__REVOKE_SELF_REQUEST__INIT;
    Pb__RevokeTokenRequest other = PB__REVOKE_TOKEN_REQUEST__INIT;
    other.accessor = km_cli_operand(cli, 0);
    bool self = km_cli_given(cli, "self");
    if (self == (other.accessor != NULL))
        return km_cli_misuse(cli, "give either an accessor from 'kmsctl token list', or --self");
    if (km_options_switch(cli->options, "descendants")) {
        if (self)
            return km_cli_misuse(cli, "--descendants takes an accessor, and a token that is not among them");
        KM_TRY(km_cli_confirm(cli, "This revokes the token, and every token that was made with it, for good."));
        return km_revoke_with_descendants(cli, other.accessor);
    }

    KM_TRY(km_cli_confirm(cli, "This revokes the token for good."));
    ProtobufCMessage *response;
    KM_TRY(self ? km_cli_call(cli, KM_METHOD_REVOKE_SELF, &own, &response)
                : km_cli_call(cli, KM_METHOD_REVOKE_TOKEN, &other, &response));
    km_cli_done(cli, response, "Revoked the token.");
    return KM_SUCCESS;
}

const km_command km_token_commands[] = {
    {.name = "token create",
     .summary = "Make a token and print it.",
     .example = "kmsctl token create --policy checkout --principal checkout --ttl 24h > token",
     .traits = KM_CLI_RPC,
     .options = create_token_options,
     .run = create_token},
    {.name = "token describe",
     .summary = "Show what is known of the token in use.",
     .example = "kmsctl token describe --token-file token",
     .traits = KM_CLI_RPC,
     .run = describe_token},
    {.name = "token renew",
     .summary = "Extend the token in use.",
     .example = "kmsctl token renew --token-file token",
     .traits = KM_CLI_RPC,
     .options = renew_token_options,
     .run = renew_token},
    {.name = "token list",
     .summary = "List the tokens.",
     .example = "kmsctl token list",
     .traits = KM_CLI_RPC,
     .run = list_tokens},
    {.name = "token revoke",
     .summary = "Revoke a token.",
     .operands = "[ACCESSOR]",
     .max_operands = 1,
     .example = "kmsctl token revoke 5f0c9a41d27be38866a1c0de",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = revoke_token_options,
     .run = revoke_token},
    {0},
};
