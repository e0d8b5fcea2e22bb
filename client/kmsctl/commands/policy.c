// kmsctl policy: which operations are granted or denied on which keys.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/formats/policy_file.h"
#include "common/system/file.h"

static const km_option put_policy_options[] = {
    {"in", KM_OPTION_TEXT, "FILE", .help = "The rules as JSON, as 'policy get' prints them. - is standard input."},
    {"allow", KM_OPTION_LIST, "OPERATIONS", .help = "Instead of a file: one rule that grants these operations..."},
    {"deny", KM_OPTION_LIST, "OPERATIONS", .help = "...or one that denies these, whatever else grants them..."},
    {"keys", KM_OPTION_LIST, "PATTERNS", .help = "...on these keys."},
    {0},
};

static KM_RESULT read_policy(km_cli *cli, Pb__Policy **out) {
    bool from_file = km_cli_given(cli, "in");
    bool denies = km_cli_given(cli, "deny");
    if (from_file + km_cli_given(cli, "allow") + denies != 1 || (from_file && km_cli_given(cli, "keys")))
        return km_cli_misuse(cli, "give either --in FILE, or one of --allow and --deny with --keys PATTERNS");
    if (from_file) {
        KM_AUTO(km_buffer) text = {0};
        const char *path = km_options_text(cli->options, "in");
        KM_TRY(km_file_read_text(path, KM_MAX_POLICY_FILE_BYTES, &text));
        km_status status = km_policy_file_parse(km_buffer_span(&text), &cli->arena, out);
        return status.code == KM_OK ? status : km_fail(status.code, "%.64s: %s", path, status.message);
    }

    Pb__Rule *rule = km_pb_new(&cli->arena, &pb__rule__descriptor);
    if (denies)
        km_cli_strings(cli, "deny", &rule->operations, &rule->n_operations);
    else
        km_cli_strings(cli, "allow", &rule->operations, &rule->n_operations);
    km_cli_strings(cli, "keys", &rule->keys, &rule->n_keys);

    Pb__Policy *policy = km_pb_new(&cli->arena, &pb__policy__descriptor);
    policy->rules = policy->deny = KM_ARENA_NEW(&cli->arena, Pb__Rule *, 1);
    policy->rules[0] = rule;
    policy->n_rules = denies ? 0 : 1;
    policy->n_deny = denies ? 1 : 0;
    *out = policy;
    return KM_SUCCESS;
}

static KM_RESULT put_policy(km_cli *cli) {
    Pb__PutPolicyRequest request = PB__PUT_POLICY_REQUEST__INIT;
    KM_TRY(read_policy(cli, &request.policy));
    request.policy->name = km_cli_operand(cli, 0);
    Pb__PutPolicyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_PUT_POLICY, &request, &response));
    km_cli_done(cli, response, "Stored the policy '%s'.", request.policy->name);
    return KM_SUCCESS;
}

static KM_RESULT check_policy(km_cli *cli) {
    Pb__CheckPolicyRequest request = PB__CHECK_POLICY_REQUEST__INIT;
    KM_TRY(read_policy(cli, &request.policy));
    request.policy->name = km_cli_operand(cli, 0);
    Pb__CheckPolicyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CHECK_POLICY, &request, &response));
    size_t count = response->n_mistakes;
    if (count == 0) {
        km_cli_done(cli, response, "The policy '%s' is valid. Nothing was stored.", request.policy->name);
        return KM_SUCCESS;
    }

    if (!km_cli_json(cli, response)) {
        KM_AUTO(km_table) table = {0};
        for (size_t i = 0; i < count; i++)
            km_table_row(&table, response->mistakes[i]->message);
        km_table_print(&table);
    }
    return km_fail(KM_INVALID, "the policy has %zu mistake%s", count, count == 1 ? "" : "s");
}

static KM_RESULT get_policy(km_cli *cli) {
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

static KM_RESULT list_policies(km_cli *cli) {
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

static KM_RESULT delete_policy(km_cli *cli) {
    Pb__DeletePolicyRequest request = PB__DELETE_POLICY_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    KM_TRY(km_cli_confirm(cli, "This removes the policy '%s', and its grants and denials from every token.",
                          request.name));
    Pb__DeletePolicyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DELETE_POLICY, &request, &response));
    km_cli_done(cli, response, "Removed the policy '%s'.", request.name);
    return KM_SUCCESS;
}

const km_command km_policy_commands[] = {
    {.name = "policy put",
     .summary = "Make or replace a policy.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl policy put checkout --allow encrypt,decrypt --keys 'orders-*'",
     .traits = KM_CLI_RPC,
     .options = put_policy_options,
     .run = put_policy},
    {.name = "policy check",
     .summary = "List the mistakes for which 'policy put' would refuse a policy, and store nothing.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl policy check checkout --in checkout.json",
     .traits = KM_CLI_RPC,
     .options = put_policy_options,
     .run = check_policy},
    {.name = "policy get",
     .summary = "Print a policy as a file for 'policy put'.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl policy get checkout > checkout.json",
     .traits = KM_CLI_RPC,
     .run = get_policy},
    {.name = "policy list",
     .summary = "List the policies' names.",
     .example = "kmsctl policy list",
     .traits = KM_CLI_RPC,
     .run = list_policies},
    {.name = "policy delete",
     .summary = "Remove a policy.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl policy delete checkout",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .run = delete_policy},
    {0},
};
