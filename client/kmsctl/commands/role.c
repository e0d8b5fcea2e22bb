// kmsctl role: who may log in, and with which policies.
#include "client/kmsctl/cli/output.h"
#include "common/checks/role_check.h"

static const km_option write_options[] = {
    {"policy", KM_OPTION_LIST, "NAME", .help = "A policy that its tokens get.", .required = true},
    {"certificate-name", KM_OPTION_LIST, "PATTERN", .help = "A SPIFFE id or DNS name of client certificates."},
    {"service-account", KM_OPTION_LIST, "PATTERN", .help = "A Kubernetes service account, as NAMESPACE/NAME."},
    {"issuer", KM_OPTION_TEXT, "NAME", .help = "The issuer whose JWTs it admits."},
    {"audience", KM_OPTION_TEXT, "TEXT", "keymill",
     .help = "The audience that a JWT must have; for people, the client id."},
    {"claim", KM_OPTION_REPEATED, "NAME=PATTERN",
     .help = "A claim that a JWT must have. With a name twice, either pattern will do."},
    {"principal-claim", KM_OPTION_TEXT, "NAME",
     .help = "The claim that names the caller in the audit log, in place of sub."},
    {"scope", KM_OPTION_LIST, "NAME", .help = "A scope that 'kmsctl login' asks for, besides openid."},
    {"approle", KM_OPTION_SWITCH, .help = "Admit whoever has the role's id and one of its secrets."},
    {"role-id", KM_OPTION_TEXT, "ID", .help = "The AppRole's id, in place of the one that it has or a random one."},
    {"kmip-certificate-name", KM_OPTION_LIST, "PATTERN",
     .help = "A SPIFFE id or DNS name of KMIP clients' certificates."},
    {"kmip-common-name", KM_OPTION_REPEATED, "NAME",
     .help = "The exact common name of a KMIP client's certificate that has neither of those."},
    {"kmip-scope", KM_OPTION_TEXT, "SCOPE", .help = "Its KMIP clients' objects are named kmip.SCOPE.ID."},
    {"kmip-forbid-export", KM_OPTION_SWITCH,
     .help = "The secret and private objects that its KMIP clients make can never be exported."},
    {"ttl", KM_OPTION_DURATION, "TIME", .help = "How long its tokens last; an hour, unless --max-ttl is shorter.",
     .min = 1000},
    {"max-ttl", KM_OPTION_DURATION, "TIME", .help = "The age that renewals can take a token to; by default its --ttl.",
     .min = 1000},
    {"rate-limit", KM_OPTION_NUMBER, "N", .help = "Calls a second for each identity, on each coordinator.",
     .max = UINT32_MAX},
    {0},
};

static KM_RESULT read_claims(km_cli *cli, Pb__Role *role) {
    const char **given;
    size_t count;
    km_cli_strings(cli, "claim", &given, &count);
    role->claims = KM_ARENA_NEW(&cli->arena, Pb__Claim *, count);
    for (size_t i = 0; i < count; i++) {
        km_span pattern = km_span_of(given[i]), name = km_span_split(&pattern, '=');
        if (name.len == 0 || pattern.len == 0)
            return km_cli_misuse(cli, "write --claim as NAME=PATTERN, not '%.100s'", given[i]);

        size_t at = 0;
        while (at < role->n_claims && !km_span_is(name, role->claims[at]->name))
            at++;
        if (at == role->n_claims) {
            Pb__Claim *added = km_pb_new(&cli->arena, &pb__claim__descriptor);
            added->name = km_arena_text(&cli->arena, name);
            added->patterns = KM_ARENA_NEW(&cli->arena, const char *, count - i);
            role->claims[role->n_claims++] = added;
        }
        Pb__Claim *claim = role->claims[at];
        claim->patterns[claim->n_patterns++] = km_arena_text(&cli->arena, pattern);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_kmip_binding(km_cli *cli, Pb__Role *role) {
    Pb__KmipBinding *binding = km_pb_new(&cli->arena, &pb__kmip_binding__descriptor);
    km_cli_strings(cli, "kmip-certificate-name", &binding->certificate_names, &binding->n_certificate_names);
    km_cli_strings(cli, "kmip-common-name", &binding->common_names, &binding->n_common_names);
    binding->scope = km_cli_text(cli, "kmip-scope");
    binding->forbid_export = km_options_switch(cli->options, "kmip-forbid-export");

    bool has_names = binding->n_certificate_names + binding->n_common_names > 0;
    if (has_names && *binding->scope)
        role->kmip = binding;
    else if (has_names || *binding->scope || binding->forbid_export)
        return km_cli_misuse(cli,
                             "a role for KMIP needs --kmip-scope, and --kmip-certificate-name or --kmip-common-name");
    return KM_SUCCESS;
}

static KM_RESULT write_role(km_cli *cli) {
    Pb__Role role = PB__ROLE__INIT;
    role.name = km_cli_operand(cli, 0);
    km_cli_strings(cli, "policy", &role.policies, &role.n_policies);
    km_cli_strings(cli, "certificate-name", &role.certificate_names, &role.n_certificate_names);
    km_cli_strings(cli, "service-account", &role.service_accounts, &role.n_service_accounts);
    km_cli_strings(cli, "scope", &role.scopes, &role.n_scopes);
    KM_TRY(read_claims(cli, &role));
    KM_TRY(read_kmip_binding(cli, &role));
    role.issuer = km_cli_text(cli, "issuer");
    role.principal_claim = km_cli_text(cli, "principal-claim");
    role.approle = km_options_switch(cli->options, "approle");
    role.role_id = km_cli_text(cli, "role-id");
    if (!km_role_admits_anyone(&role))
        return km_cli_misuse(cli, "say who may log in, with --issuer, --approle, --certificate-name or "
                                  "--service-account, or for KMIP with --kmip-certificate-name or --kmip-common-name");
    role.audience = km_options_text(cli->options, "audience");
    role.ttl_seconds = km_cli_seconds(cli, "ttl");
    role.max_ttl_seconds = km_cli_seconds(cli, "max-ttl");
    role.rate_limit = (uint32_t)km_options_number(cli->options, "rate-limit");

    Pb__PutRoleRequest request = PB__PUT_ROLE_REQUEST__INIT;
    request.role = &role;
    Pb__PutRoleResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_PUT_ROLE, &request, &response));
    km_cli_done(cli, response, "Wrote the role '%s'.", role.name);
    return KM_SUCCESS;
}

static const char *claims_cell(km_cli *cli, const Pb__Role *role) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t i = 0; i < role->n_claims; i++) {
        const Pb__Claim *claim = role->claims[i];
        km_buffer_printf(&text, "%s%s", i ? ", " : "", claim->name);
        for (size_t j = 0; j < claim->n_patterns; j++)
            km_buffer_printf(&text, "%c%s", j ? '|' : '=', claim->patterns[j]);
    }
    return km_arena_text(&cli->arena, km_buffer_span(&text));
}

// Such as "mysql: db.example.org, CN=NAS 1 (no export)".
static const char *kmip_cell(km_cli *cli, const Pb__KmipBinding *binding) {
    if (!binding)
        return "";
    KM_AUTO(km_buffer) text = {0};
    km_buffer_printf(&text, "%s:", binding->scope);
    for (size_t i = 0; i < binding->n_certificate_names; i++)
        km_buffer_printf(&text, "%s %s", i ? "," : "", binding->certificate_names[i]);
    for (size_t i = 0; i < binding->n_common_names; i++)
        km_buffer_printf(&text, "%s CN=%s", i + binding->n_certificate_names ? "," : "", binding->common_names[i]);
    km_buffer_append_text(&text, binding->forbid_export ? " (no export)" : "");
    return km_arena_text(&cli->arena, km_buffer_span(&text));
}

static KM_RESULT list_roles(km_cli *cli) {
    Pb__ListRolesResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_ROLES, NULL, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "NAME", "POLICIES", "CERTIFICATE NAMES", "SERVICE ACCOUNTS", "AUDIENCE", "TTL", "MAX TTL",
                 "APPROLE", "ISSUER", "CLAIMS", "KMIP");
    for (size_t i = 0; i < response->n_roles; i++) {
        const Pb__Role *role = response->roles[i];
        km_table_row(&table, role->name, km_cli_join(cli, role->policies, role->n_policies),
                     km_cli_join(cli, role->certificate_names, role->n_certificate_names),
                     km_cli_join(cli, role->service_accounts, role->n_service_accounts),
                     role->n_service_accounts > 0 || *role->issuer ? role->audience : "",
                     km_cli_duration(cli, role->ttl_seconds), km_cli_duration(cli, role->max_ttl_seconds),
                     role->approle ? "yes" : "", role->issuer, claims_cell(cli, role), kmip_cell(cli, role->kmip));
    }
    km_table_print(&table);
    return KM_SUCCESS;
}

static KM_RESULT delete_role(km_cli *cli) {
    Pb__DeleteRoleRequest request = PB__DELETE_ROLE_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    KM_TRY(
        km_cli_confirm(cli, "Nobody will be able to log in to the role %s, and its secrets will end.", request.name));
    Pb__DeleteRoleResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DELETE_ROLE, &request, &response));
    km_cli_done(cli, response, "Deleted the role '%s'. The tokens of its logins work until they expire or are revoked.",
                request.name);
    return KM_SUCCESS;
}

const km_command km_role_commands[] = {
    {.name = "role write",
     .summary = "Make or replace a role, which gives policies to people, jobs or services that log in.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl role write billing --policy billing --service-account shop/billing",
     .traits = KM_CLI_RPC,
     .options = write_options,
     .run = write_role},
    {.name = "role list",
     .summary = "List the roles.",
     .example = "kmsctl role list",
     .traits = KM_CLI_RPC,
     .run = list_roles},
    {.name = "role delete",
     .summary = "Delete a role.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl role delete billing --yes",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .run = delete_role},
    {0},
};
