// kmsctl namespace, policy and token: who may do what.
#include "client/kmsctl/paging.h"
#include "client/kmsctl/policy_file.h"
#include "common/file.h"

static km_status create_namespace(km_cli *cli) {
    Pb__CreateNamespaceRequest request = PB__CREATE_NAMESPACE_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    Pb__CreateNamespaceResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CREATE_NAMESPACE, &request, &response));
    km_cli_done(cli, response, "Created the namespace '%s'.", request.name);
    return KM_SUCCESS;
}

static km_status list_namespaces(km_cli *cli) {
    Pb__ListNamespacesRequest request = PB__LIST_NAMESPACES_REQUEST__INIT;
    Pb__ListNamespacesResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_NAMESPACES, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "NAME", "CREATED");
    for (size_t i = 0; i < response->n_namespaces; i++)
        km_table_row(&table, response->namespaces[i]->name, km_cli_time(cli, response->namespaces[i]->create_time));
    km_table_print(&table);
    return KM_SUCCESS;
}

static km_status delete_namespace(km_cli *cli) {
    Pb__DeleteNamespaceRequest request = PB__DELETE_NAMESPACE_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    KM_TRY(km_cli_confirm(cli, "This removes the namespace '%s' with its policies, roles and tokens.", request.name));
    Pb__DeleteNamespaceResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DELETE_NAMESPACE, &request, &response));
    km_cli_done(cli, response, "Removed the namespace '%s'.", request.name);
    return KM_SUCCESS;
}

static const km_option put_policy_options[] = {
    {"in", KM_OPTION_TEXT, "FILE", .help = "The rules as JSON, as 'policy get' prints them. - is standard input."},
    {"allow", KM_OPTION_LIST, "OPERATIONS", .help = "Instead of a file: one rule that grants these operations..."},
    {"keys", KM_OPTION_LIST, "PATTERNS", .help = "...on these keys."},
    {0},
};

static km_status read_policy(km_cli *cli, Pb__Policy **out) {
    bool from_file = km_cli_given(cli, "in");
    if (from_file == km_cli_given(cli, "allow") || (from_file && km_cli_given(cli, "keys")))
        return km_cli_misuse(cli, "give either --in FILE, or --allow OPERATIONS with --keys PATTERNS");
    if (from_file) {
        KM_AUTO(km_buffer) text = {0};
        const char *path = km_options_text(cli->options, "in");
        KM_TRY(km_file_read_text(path, KM_MAX_POLICY_FILE_BYTES, &text));
        km_status status = km_policy_file_parse(km_buffer_span(&text), &cli->arena, out);
        return status.code == KM_OK ? status : km_fail(status.code, "%.64s: %s", path, status.message);
    }
    Pb__Policy *policy = *out = km_pb_new(&cli->arena, &pb__policy__descriptor);
    policy->n_rules = 1;
    policy->rules = KM_ARENA_NEW(&cli->arena, Pb__Rule *, 1);
    Pb__Rule *rule = policy->rules[0] = km_pb_new(&cli->arena, &pb__rule__descriptor);
    km_cli_strings(cli, "allow", &rule->operations, &rule->n_operations);
    km_cli_strings(cli, "keys", &rule->keys, &rule->n_keys);
    return KM_SUCCESS;
}

static km_status put_policy(km_cli *cli) {
    Pb__PutPolicyRequest request = PB__PUT_POLICY_REQUEST__INIT;
    KM_TRY(read_policy(cli, &request.policy));
    request.policy->name = km_cli_operand(cli, 0);
    Pb__PutPolicyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_PUT_POLICY, &request, &response));
    km_cli_done(cli, response, "Stored the policy '%s'.", request.policy->name);
    return KM_SUCCESS;
}

static km_status get_policy(km_cli *cli) {
    Pb__GetPolicyRequest request = PB__GET_POLICY_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    Pb__GetPolicyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_GET_POLICY, &request, &response));
    KM_AUTO(km_buffer) text = {0};
    km_policy_file_print(response->policy, &text);
    if (!km_cli_json(cli, response))
        km_cli_write(km_buffer_span(&text));
    return KM_SUCCESS;
}

static km_status list_policies(km_cli *cli) {
    Pb__ListPoliciesRequest request = PB__LIST_POLICIES_REQUEST__INIT;
    Pb__ListPoliciesResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_POLICIES, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    for (size_t i = 0; i < response->n_names; i++)
        km_table_row(&table, response->names[i]);
    km_table_print(&table);
    return KM_SUCCESS;
}

static km_status delete_policy(km_cli *cli) {
    Pb__DeletePolicyRequest request = PB__DELETE_POLICY_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    KM_TRY(km_cli_confirm(cli, "This removes the policy '%s', and its grants from every token.", request.name));
    Pb__DeletePolicyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DELETE_POLICY, &request, &response));
    km_cli_done(cli, response, "Removed the policy '%s'.", request.name);
    return KM_SUCCESS;
}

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

static km_status create_token(km_cli *cli) {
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

static km_status describe_token(km_cli *cli) {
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

static km_status renew_token(km_cli *cli) {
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

static km_status list_tokens(km_cli *cli) {
    Pb__ListTokensRequest request = PB__LIST_TOKENS_REQUEST__INIT;
    const char *const headings[] = {"ACCESSOR", "PRINCIPAL", "POLICIES", "EXPIRES", NULL};
    return km_listing_print(cli, &(km_listing){KM_METHOD_LIST_TOKENS, headings, add_token}, &request);
}

static const km_option revoke_token_options[] = {
    {"self", KM_OPTION_SWITCH, .help = "Revoke the token in use."},
    {0},
};

static km_status revoke_token(km_cli *cli) {
    Pb__RevokeSelfRequest own = PB__REVOKE_SELF_REQUEST__INIT;
    Pb__RevokeTokenRequest other = PB__REVOKE_TOKEN_REQUEST__INIT;
    other.accessor = km_cli_operand(cli, 0);
    bool self = km_cli_given(cli, "self");
    if (self == (other.accessor != NULL))
        return km_cli_misuse(cli, "give either an accessor from 'kmsctl token list', or --self");
    KM_TRY(km_cli_confirm(cli, "This revokes the token for good."));
    ProtobufCMessage *response;
    KM_TRY(self ? km_cli_call(cli, KM_METHOD_REVOKE_SELF, &own, &response)
                : km_cli_call(cli, KM_METHOD_REVOKE_TOKEN, &other, &response));
    km_cli_done(cli, response, "Revoked the token.");
    return KM_SUCCESS;
}

const km_command km_access_commands[] = {
    {"namespace create", "Make a namespace.", "NAME", 1, 1, "kmsctl namespace create payments", KM_CLI_RPC, NULL,
     create_namespace},
    {"namespace list", "List the namespaces.", NULL, 0, 0, "kmsctl namespace list", KM_CLI_RPC, NULL, list_namespaces},
    {"namespace delete", "Remove a namespace that has no keys.", "NAME", 1, 1, "kmsctl namespace delete payments",
     KM_CLI_RPC | KM_CLI_CONFIRMS, NULL, delete_namespace},
    {"policy put", "Make or replace a policy.", "NAME", 1, 1,
     "kmsctl policy put checkout --allow encrypt,decrypt --keys 'orders-*'", KM_CLI_RPC, put_policy_options,
     put_policy},
    {"policy get", "Print a policy as a file for 'policy put'.", "NAME", 1, 1,
     "kmsctl policy get checkout > checkout.json", KM_CLI_RPC, NULL, get_policy},
    {"policy list", "List the policies' names.", NULL, 0, 0, "kmsctl policy list", KM_CLI_RPC, NULL, list_policies},
    {"policy delete", "Remove a policy.", "NAME", 1, 1, "kmsctl policy delete checkout", KM_CLI_RPC | KM_CLI_CONFIRMS,
     NULL, delete_policy},
    {"token create", "Make a token and print it.", NULL, 0, 0,
     "kmsctl token create --policy checkout --principal checkout --ttl 24h > token", KM_CLI_RPC, create_token_options,
     create_token},
    {"token describe", "Show what is known of the token in use.", NULL, 0, 0,
     "kmsctl token describe --token-file token", KM_CLI_RPC, NULL, describe_token},
    {"token renew", "Extend the token in use.", NULL, 0, 0, "kmsctl token renew --token-file token", KM_CLI_RPC,
     renew_token_options, renew_token},
    {"token list", "List the tokens.", NULL, 0, 0, "kmsctl token list", KM_CLI_RPC, NULL, list_tokens},
    {"token revoke", "Revoke a token.", "[ACCESSOR]", 0, 1, "kmsctl token revoke 5f0c9a41d27be38866a1c0de",
     KM_CLI_RPC | KM_CLI_CONFIRMS, revoke_token_options, revoke_token},
    {0},
};
