// kmsctl token: the life of a token.
#include "client/kmsctl/cli/paging.h"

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
    {"ends-with-parent", KM_OPTION_SWITCH, .help = "It ends when the token in use is revoked or expires."},
    {"display-name", KM_OPTION_TEXT, "TEXT", .help = "A note for people."},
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
    request.ends_with_parent = km_options_switch(cli->options, "ends-with-parent");
    request.display_name = km_cli_text(cli, "display-name");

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
    km_table_row(&table, "role", token->role);
    km_table_row(&table, "made by", token->parent_accessor);
    km_table_row(&table, "ends with parent", km_cli_yes_no(token->ends_with_parent));
    km_table_row(&table, "display name", token->display_name);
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

// The flag --role is every command's way to log in, so the filters have other names.
#define FILTER_OPTIONS                                                                              \
    {"principal", KM_OPTION_TEXT, "NAME", .help = "Only the tokens of this principal."},            \
        {"from-role", KM_OPTION_TEXT, "NAME",                                                       \
         .help = "Only those that logged in to this role, and their descendants."},                 \
    {                                                                                               \
        "descendants", KM_OPTION_SWITCH,                                                            \
            .help = "With ACCESSOR: also the tokens that it made, those that they made, and so on." \
    }

// *out is NULL if nothing narrows the choice.
static KM_RESULT read_filter(km_cli *cli, Pb__TokenFilter **out) {
    const char *accessor = km_cli_operand(cli, 0);
    const char *principal = km_options_text(cli->options, "principal");
    const char *role = km_options_text(cli->options, "from-role");
    bool descendants = km_options_switch(cli->options, "descendants");
    if (descendants && !accessor)
        return km_cli_misuse(cli, "--descendants takes an accessor from 'kmsctl token list'");
    // An empty value, as from an unset variable in a script, would mean every token.
    if ((accessor && !accessor[0]) || (principal && !principal[0]) || (role && !role[0]))
        return km_cli_misuse(cli, "the accessor, principal or role is empty");

    Pb__TokenFilter *filter = km_pb_new(&cli->arena, &pb__token_filter__descriptor);
    filter->principal = principal ?: "";
    filter->role = role ?: "";
    if (descendants)
        filter->tree = accessor;
    else if (accessor)
        filter->accessor = accessor;
    *out = accessor || principal || role ? filter : NULL;
    return KM_SUCCESS;
}

static const km_option list_token_options[] = {FILTER_OPTIONS, {0}};

static KM_RESULT list_tokens(km_cli *cli) {
    Pb__ListTokensRequest request = PB__LIST_TOKENS_REQUEST__INIT;
    KM_TRY(read_filter(cli, &request.filter));
    if (km_cli_given(cli, "role") && !request.filter)
        km_cli_say("--role logs in, and picks no tokens; --from-role does that.");
    const char *const headings[] = {"ACCESSOR", "PRINCIPAL", "POLICIES", "EXPIRES", NULL};
    return km_listing_print(
        cli, &(km_listing){.method = KM_METHOD_LIST_TOKENS, .headings = headings, .add_row = add_token}, &request);
}

static const km_option revoke_token_options[] = {
    {"self", KM_OPTION_SWITCH, .help = "Revoke the token in use."},
    FILTER_OPTIONS,
    {0},
};

// Tokens that had ended before are printed too, since what they did needs the same review.
static void print_revocation(km_cli *cli, const Pb__RevokeTokensResponse *response) {
    if (km_cli_json(cli, response))
        return;
    for (size_t i = 0; i < response->n_accessors; i++)
        km_cli_write_line(km_span_of(response->accessors[i]));
    for (size_t i = 0; i < response->n_ended_accessors; i++)
        km_cli_write_line(km_span_of(response->ended_accessors[i]));

    km_cli_say("Tokens revoked: %llu.", (unsigned long long)response->count);
    if (response->ended_count > 0)
        km_cli_say("Tokens that had already ended: %llu.", (unsigned long long)response->ended_count);
    uint64_t unprinted = response->count + response->ended_count - response->n_accessors - response->n_ended_accessors;
    if (unprinted > 0)
        km_cli_say("Accessors that are not printed: %llu.", (unsigned long long)unprinted);
}

static KM_RESULT revoke_matches(km_cli *cli, Pb__TokenFilter *filter) {
    KM_TRY(km_cli_confirm(cli, "This revokes %s, for good.",
                          filter->tree[0] ? "the token, and every token that was made with it"
                                          : "every token that matches, even the one in use"));
    Pb__RevokeTokensRequest request = PB__REVOKE_TOKENS_REQUEST__INIT;
    request.filter = filter;
    // Most tokens descend from the first admin's, and whoever revokes that tree would be left with none.
    request.keep_own_token = filter->tree[0] != '\0';
    Pb__RevokeTokensResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_REVOKE_TOKENS, &request, &response));

    if (response->count == 0 && response->ended_count == 0 && !response->own_token_kept)
        return km_fail(KM_NOT_FOUND, "%s; run 'kmsctl token list' to see the tokens",
                       filter->tree[0] ? "no token has that accessor, and none was made with it" : "no token matches");
    print_revocation(cli, response);
    if (response->own_token_kept)
        return km_fail(KM_PRECONDITION,
                       "the token in use is among them and is still valid; the others are revoked. Run "
                       "this again with another token, such as one from 'kmsctl admin-token'");
    return KM_SUCCESS;
}

static KM_RESULT revoke_token(km_cli *cli) {
    Pb__TokenFilter *filter = NULL;
    KM_TRY(read_filter(cli, &filter));
    if (km_cli_given(cli, "self") == (filter != NULL))
        return km_cli_misuse(cli, "give either an accessor from 'kmsctl token list', --principal or --from-role, or "
                                  "else --self");
    if (filter && (filter->principal[0] || filter->role[0] || filter->tree[0]))
        return revoke_matches(cli, filter);

    KM_TRY(km_cli_confirm(cli, "This revokes the token for good."));
    Pb__RevokeSelfRequest own = PB__REVOKE_SELF_REQUEST__INIT;
    Pb__RevokeTokenRequest other = PB__REVOKE_TOKEN_REQUEST__INIT;
    other.accessor = km_cli_operand(cli, 0);
    ProtobufCMessage *response;
    KM_TRY(filter ? km_cli_call(cli, KM_METHOD_REVOKE_TOKEN, &other, &response)
                  : km_cli_call(cli, KM_METHOD_REVOKE_SELF, &own, &response));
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
     .summary = "List the tokens, or some of them.",
     .operands = "[ACCESSOR]",
     .max_operands = 1,
     .example = "kmsctl token list --from-role ci",
     .traits = KM_CLI_RPC,
     .options = list_token_options,
     .run = list_tokens},
    {.name = "token revoke",
     .summary = "Revoke a token, its descendants, or the tokens of a principal or a role.",
     .operands = "[ACCESSOR]",
     .max_operands = 1,
     .example = "kmsctl token revoke 5f0c9a41d27be38866a1c0de",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = revoke_token_options,
     .run = revoke_token},
    {0},
};
