// kmsctl access: questions about who may do what. None of them changes anything.
#include "client/kmsctl/cli/output.h"

static void print_rules(km_cli *cli, Pb__PolicyRule *const *rules, size_t count) {
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "POLICY", "EFFECT", "RULE", "OPERATIONS", "KEYS");
    for (size_t i = 0; i < count; i++) {
        const Pb__PolicyRule *placed = rules[i];
        const Pb__Rule *rule = placed->rule ?: km_pb_new(&cli->arena, &pb__rule__descriptor);
        km_table_row(&table, placed->policy, placed->deny ? "deny" : "allow",
                     placed->number ? km_cli_number(cli, placed->number) : "",
                     km_cli_join(cli, rule->operations, rule->n_operations),
                     km_cli_join(cli, rule->keys, rule->n_keys));
    }
    km_table_print(&table);
}

static void print_decision(km_cli *cli, const Pb__AccessDecision *decision) {
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "allowed", km_cli_yes_no(decision->allowed));
    km_table_row(&table, "reason", decision->reason);
    km_table_row(&table, "namespace", decision->namespace_);
    km_table_row(&table, "policies", km_cli_join(cli, decision->policies, decision->n_policies));
    const char *tokens = km_cli_join(cli, decision->accessors, decision->n_accessors);
    if (decision->token_count > decision->n_accessors)
        tokens = km_arena_printf(&cli->arena, "%s and %zu more", tokens, decision->token_count - decision->n_accessors);
    if (decision->token_count > 0)
        km_table_row(&table, "tokens", tokens);
    km_table_print(&table);

    if (decision->n_rules > 0) {
        km_cli_write_line(km_span_of(""));
        print_rules(cli, decision->rules, decision->n_rules);
    }
}

// --role is taken: it logs kmsctl in.
static const km_option check_options[] = {
    {"principal", KM_OPTION_TEXT, "NAME", .help = "Ask about this principal's valid tokens..."},
    {"accessor", KM_OPTION_TEXT, "ACCESSOR", .help = "...or about one token..."},
    {"from-role", KM_OPTION_TEXT, "NAME", .help = "...or about the token that a login to this role would get..."},
    {"policy", KM_OPTION_LIST, "NAMES", .help = "...or about a token that had these policies."},
    {0},
};

static KM_RESULT check(km_cli *cli) {
    Pb__CheckAccessRequest request = PB__CHECK_ACCESS_REQUEST__INIT;
    request.operation = km_cli_operand(cli, 0);
    request.key = km_cli_operand(cli, 1) ?: "";
    request.principal = km_cli_text(cli, "principal");
    request.accessor = km_arena_text(&cli->arena, km_span_trim(km_span_of(km_cli_text(cli, "accessor"))));
    request.role = km_cli_text(cli, "from-role");
    km_cli_strings(cli, "policy", &request.policies, &request.n_policies);
    if (!!request.principal[0] + !!request.accessor[0] + !!request.role[0] + (request.n_policies > 0) != 1)
        return km_cli_misuse(cli, "give exactly one of --principal, --accessor, --from-role and --policy");

    Pb__CheckAccessResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CHECK_ACCESS, &request, &response));
    if (!km_cli_json(cli, response))
        for (size_t i = 0; i < response->n_decisions; i++) {
            km_cli_write(km_span_of(i > 0 ? "\n" : ""));
            print_decision(cli, response->decisions[i]);
        }

    if (response->more)
        km_cli_say("The principal has more tokens than one answer covers, and the others may allow more. Ask about "
                   "those with --accessor or --policy.");
    if (!response->allowed)
        return km_fail(KM_DENIED, "not allowed%s", response->more ? " for the tokens that were looked at" : "");
    return KM_SUCCESS;
}

static KM_RESULT list_grants(km_cli *cli) {
    Pb__ListOwnGrantsRequest request = PB__LIST_OWN_GRANTS_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0) ?: "";
    Pb__ListOwnGrantsResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_OWN_GRANTS, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;

    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "GRANT", "ALLOWED", "ON");
    const char *keys = request.key[0] ? request.key : "at least one key";
    for (size_t i = 0; i < response->n_grants; i++) {
        const Pb__Grant *grant = response->grants[i];
        km_table_row(&table, grant->name, km_cli_yes_no(grant->allowed), grant->on_keys && grant->allowed ? keys : "");
    }
    km_table_print(&table);
    return KM_SUCCESS;
}

static KM_RESULT list_rules(km_cli *cli) {
    Pb__ListKeyRulesRequest request = PB__LIST_KEY_RULES_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    Pb__ListKeyRulesResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_KEY_RULES, &request, &response));
    if (!km_cli_json(cli, response))
        print_rules(cli, response->rules, response->n_rules);
    if (response->more)
        km_cli_say("Further rules reach the key. These are the first %zu, by their policies' names.",
                   response->n_rules);
    return KM_SUCCESS;
}

const km_command km_access_commands[] = {
    {.name = "access check",
     .summary = "Say whether someone may do an operation, and by which rules. Exits with 1 if not.",
     .operands = "OPERATION [KEY]",
     .min_operands = 1,
     .max_operands = 2,
     .example = "kmsctl access check decrypt orders --principal checkout",
     .traits = KM_CLI_RPC,
     .options = check_options,
     .run = check},
    {.name = "access grants",
     .summary = "List every grant, and whether your own token has it.",
     .operands = "[KEY]",
     .max_operands = 1,
     .example = "kmsctl access grants orders",
     .traits = KM_CLI_RPC,
     .run = list_grants},
    {.name = "access rules",
     .summary = "List the rules that grant or deny something on a key.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl access rules orders",
     .traits = KM_CLI_RPC,
     .run = list_rules},
    {0},
};
