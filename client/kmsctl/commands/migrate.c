// kmsctl migrate: moving keys, policies and roles in from another service.
#include <stdlib.h>
#include <unistd.h>

#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/migrate/access_file.h"
#include "common/base/name.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/openssl.h"
#include "common/system/file.h"

enum { GENERAL_WARNINGS = 2 };

typedef struct {
    km_move_report *keys;
    size_t count, tried, failed;
    const char *access_file; // NULL unless it was written.
    km_access_report access;
    const char *warnings[GENERAL_WARNINGS];
} outcome;

static void add_general_warnings(km_cli *cli, outcome *result) {
    result->warnings[0] =
        km_arena_printf(&cli->arena,
                        "Not carried over: Vault's %s, the mount's settings, and how many encryptions Vault has made "
                        "with each version.",
                        result->access_file ? "tokens" : "policies and roles (see --access-out), its tokens");
    result->warnings[1] =
        "The copies are not kept in step. Rotate on one side only, and run this again after Vault has rotated a key.";
}

// The option, or else the variable that the vault command reads. NULL if neither is set.
static const char *setting(const km_cli *cli, const char *option, const char *variable) {
    const char *value = km_options_text(cli->options, option) ?: getenv(variable);
    return value && *value ? value : NULL;
}

static KM_RESULT open_vault(km_cli *cli, km_vault **out) {
    KM_AUTO(km_secret) token = {0};
    const char *token_file = km_options_text(cli->options, "vault-token-file");
    if (token_file)
        KM_TRY(km_file_read_secret(token_file, &token));
    const km_vault_config config = {
        .address = setting(cli, "vault-addr", "VAULT_ADDR"),
        .token = token_file ? km_secret_span(&token) : km_span_trim(km_span_of(getenv("VAULT_TOKEN"))),
        .namespace_name = setting(cli, "vault-namespace", "VAULT_NAMESPACE"),
        .ca_file = setting(cli, "vault-ca-file", "VAULT_CACERT"),
        .cert_file = setting(cli, "vault-cert-file", "VAULT_CLIENT_CERT"),
        .key_file = setting(cli, "vault-key-file", "VAULT_CLIENT_KEY"),
        .mount = km_options_text(cli->options, "mount"),
    };

    if (!config.address)
        return km_cli_misuse(cli, "give Vault's address with --vault-addr or VAULT_ADDR");
    if (config.token.len == 0)
        return km_cli_misuse(cli, "give a token for Vault with --vault-token-file or VAULT_TOKEN");
    KM_TRY(km_vault_open(&config, out));
    // The env file of 'dev up' sets VAULT_ADDR to the cluster itself.
    if (!km_options_given(cli->options, "vault-addr") && km_vault_is_keymill(*out))
        return km_cli_misuse(cli,
                             "VAULT_ADDR points at Keymill, not at Vault; use --vault-addr and --vault-token-file");
    return KM_SUCCESS;
}

// The operands, or every key of the mount. Ends with NULL.
static KM_RESULT list_names(const km_migration *m, const char *const **out) {
    *out = km_options_operands(m->cli->options);
    if (**out)
        return KM_SUCCESS;
    const km_json *data = NULL;
    km_status status = km_vault_get(m->vault, "keys?list=true", &m->cli->arena, &data);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_NOT_FOUND, "Vault has no keys under the mount '%.100s'; check --mount",
                       km_options_text(m->cli->options, "mount"));
    KM_TRY(status);

    const km_json *keys = km_json_get(data, "keys");
    if (!km_json_is(keys, KM_JSON_ARRAY))
        return km_fail(KM_INVALID, "the mount does not list keys as a Transit engine does; check --mount");
    const char **names = KM_ARENA_NEW(&m->cli->arena, const char *, keys->count + 1);
    *out = names;
    KM_JSON_EACH(key, keys) {
        *names++ = (const char *)key->text.data;
    }
    return KM_SUCCESS;
}

static void put_warnings(km_buffer *out, const char *const *warnings, size_t count) {
    km_json_begin_array(out, "warnings");
    for (size_t i = 0; i < count; i++)
        km_json_put_text(out, NULL, warnings[i]);
    km_json_end_array(out);
}

static void put_access(km_buffer *out, const outcome *result) {
    static const km_state_kind kinds[] = {KM_STATE_POLICY, KM_STATE_ROLE, KM_STATE_ISSUER};
    km_json_begin_object(out, "access");
    km_json_put_text(out, "file", result->access_file);
    for (size_t i = 0; i < KM_COUNT(kinds); i++)
        km_json_put_uint(out, km_state_kinds[kinds[i]].section, result->access.counts[kinds[i]]);
    km_json_begin_array(out, "notes");
    for (const km_access_note *note = result->access.notes; note; note = note->next) {
        km_json_begin_object(out, NULL);
        km_json_put_text(out, "subject", note->subject);
        km_json_put_text(out, "detail", note->detail);
        km_json_end_object(out);
    }
    km_json_end_array(out);
    km_json_end_object(out);
}

static void print_json(const km_migration *m, const outcome *result) {
    KM_AUTO(km_buffer) out = {0};
    km_json_begin_object(&out, NULL);
    km_json_put_bool(&out, "dry_run", m->dry_run);
    put_warnings(&out, result->warnings, GENERAL_WARNINGS);
    if (result->access_file)
        put_access(&out, result);
    km_json_begin_array(&out, "keys");
    for (const km_move_report *report = result->keys; report < result->keys + result->tried; report++) {
        km_json_begin_object(&out, NULL);
        km_json_put_text(&out, "name", report->name);
        km_json_put_text(&out, "type", report->type);
        km_json_put_text(&out, "result", report->result);
        km_json_put_uint(&out, "versions", report->versions);
        km_json_put_uint(&out, "checked_versions", report->checked_versions);
        km_json_put_text(&out, "detail", report->detail);
        km_json_put_text(&out, "keymill_name", report->keymill_name);
        km_json_put_uint(&out, "added_versions", report->added_versions);
        put_warnings(&out, report->warnings, report->warning_count);
        km_json_end_object(&out);
    }
    km_buffer_append_text(&out, "]}\n");
    km_cli_write(km_buffer_span(&out));
}

static void print_table(km_cli *cli, const outcome *result) {
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "KEY", "TYPE", "VERSIONS", "CHECKED", "RESULT", "DETAIL");
    for (const km_move_report *report = result->keys; report < result->keys + result->tried; report++)
        km_table_row(&table, report->name, report->type, km_cli_number(cli, report->versions),
                     km_cli_number(cli, report->checked_versions), report->result, report->detail);
    km_table_print(&table);
    for (const km_move_report *report = result->keys; report < result->keys + result->tried; report++)
        for (size_t i = 0; i < report->warning_count; i++)
            km_cli_say("Warning for '%s': %s.", report->name, report->warnings[i]);
    for (size_t i = 0; i < GENERAL_WARNINGS; i++)
        km_cli_say("%s", result->warnings[i]);
    if (!result->access_file)
        return;

    for (const km_access_note *note = result->access.notes; note; note = note->next)
        km_cli_say("Note on %s: %s.", note->subject, note->detail);
    const size_t *counts = result->access.counts;
    km_cli_say("Wrote %s (policies: %zu, roles: %zu, issuers: %zu). Review it, then run 'kmsctl apply' on it.",
               result->access_file, counts[KM_STATE_POLICY], counts[KM_STATE_ROLE], counts[KM_STATE_ISSUER]);
}

static void move_keys(const km_migration *m, const km_access_options *options, const char *const *names,
                      outcome *result) {
    while (names[result->count])
        result->count++;
    result->keys = KM_ARENA_NEW(&m->cli->arena, km_move_report, result->count);
    km_status status = KM_SUCCESS;
    for (; result->tried < result->count && status.code != KM_UNAVAILABLE; result->tried++) {
        const char *name = names[result->tried];
        const char *new_name = options->new_name ?: km_arena_printf(&m->cli->arena, "%s%s", options->prefix, name);
        status = km_move_key(m, name, new_name, &result->keys[result->tried]);
        if (status.code != KM_OK)
            result->failed++;
    }
}

static KM_RESULT migrate(const km_migration *m, const km_access_options *options, const char *const *names) {
    outcome result = {0};
    km_status written = KM_SUCCESS;
    move_keys(m, options, names, &result);
    if (options->path && result.tried == result.count) {
        written = km_access_file_write(m, options, result.keys, result.count, &result.access);
        result.access_file = written.code == KM_OK ? options->path : NULL;
    }

    add_general_warnings(m->cli, &result);
    if (km_cli_wants_json(m->cli))
        print_json(m, &result);
    else
        print_table(m->cli, &result);
    if (result.tried < result.count)
        return km_fail(KM_UNAVAILABLE, "stopped with %zu keys untried; run it again to go on",
                       result.count - result.tried);
    if (written.code != KM_OK)
        return km_fail(written.code, "no access file was written: %.220s", written.message);
    if (result.failed > 0)
        return km_fail(KM_PRECONDITION, "%zu of %zu keys %s", result.failed, result.count,
                       m->dry_run ? "cannot move" : "failed");
    return KM_SUCCESS;
}

static KM_RESULT check_new_names(km_cli *cli, const km_access_options *options) {
    if (!km_name_valid(km_span_of(km_arena_printf(&cli->arena, "%sa", options->prefix))))
        return km_cli_misuse(cli, "--prefix must be the start of a key's name, such as 'eu-'");
    if (!options->new_name)
        return KM_SUCCESS;
    if (*options->prefix)
        return km_cli_misuse(cli, "give either --as or --prefix");
    if (!km_cli_operand(cli, 0) || km_cli_operand(cli, 1))
        return km_cli_misuse(cli, "--as names the copy of one key, so give exactly one KEY");
    return km_name_check(km_span_of(options->new_name), "key");
}

// Before any key moves.
static KM_RESULT check_access_options(km_cli *cli, const km_access_options *options) {
    if (!options->path &&
        (*options->chosen_issuers || options->sole_mount || km_options_given(cli->options, "client-ca")))
        return km_cli_misuse(cli, "--issuer, --client-ca and --sole-mount need --access-out");
    for (const char *const *choice = options->chosen_issuers; *choice; choice++) {
        km_span name = km_span_of(*choice);
        if (km_span_split(&name, '=').len == 0 || !km_name_valid(name))
            return km_cli_misuse(cli, "write --issuer as AUTH_MOUNT=NAME, such as kubernetes=prod-cluster");
    }
    if (options->path && access(options->path, F_OK) == 0)
        return km_fail(KM_EXISTS, "%.160s exists, and may hold a reviewer's changes; name another file", options->path);
    return KM_SUCCESS;
}

static KM_RESULT migrate_vault(km_cli *cli) {
    KM_AUTO_PTR(km_vault) vault = NULL;
    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    const Pb__GetImportKeyRequest request = PB__GET_IMPORT_KEY_REQUEST__INIT;
    Pb__GetImportKeyResponse *response = NULL;
    const char *const *names = NULL;
    KM_AUTO_PTR(km_certificates) client_ca = NULL;
    km_access_options options = {.path = km_options_text(cli->options, "access-out"),
                                 .vault_namespace = setting(cli, "vault-namespace", "VAULT_NAMESPACE"),
                                 .prefix = km_cli_text(cli, "prefix"),
                                 .new_name = km_options_text(cli->options, "as"),
                                 .only_named_keys = km_cli_operand(cli, 0) != NULL,
                                 .sole_mount = km_options_switch(cli->options, "sole-mount"),
                                 .chosen_issuers = km_options_list(cli->options, "issuer")};

    KM_TRY(check_new_names(cli, &options));
    KM_TRY(check_access_options(cli, &options));
    if (km_options_given(cli->options, "client-ca"))
        KM_TRY(km_certificates_read(km_options_text(cli->options, "client-ca"), &client_ca));
    options.client_ca = client_ca;
    KM_TRY(open_vault(cli, &vault));
    KM_TRY(km_backoff_call(cli, KM_METHOD_GET_IMPORT_KEY, &request, &response));
    KM_TRY(km_import_key_from_pem(km_span_of(response->pem), &import_key));
    const km_migration m = {.cli = cli,
                            .vault = vault,
                            .import_key = import_key,
                            .dry_run = km_options_switch(cli->options, "dry-run"),
                            .lock = km_options_switch(cli->options, "lock")};
    KM_TRY(list_names(&m, &names));
    KM_TRY(km_access_check_prefix(cli, options.prefix, names));
    return migrate(&m, &options, names);
}

static const km_option vault_options[] = {
    {"vault-addr", KM_OPTION_TEXT, "URL", .help = "The Vault to move from (VAULT_ADDR)."},
    {"vault-token-file", KM_OPTION_TEXT, "FILE", .help = "Holds Vault's token (or VAULT_TOKEN itself)."},
    {"vault-namespace", KM_OPTION_TEXT, "NAME", .help = "The namespace in Vault (VAULT_NAMESPACE)."},
    {"vault-ca-file", KM_OPTION_TEXT, "FILE", .help = "The authority of Vault's certificate (VAULT_CACERT)."},
    {"vault-cert-file", KM_OPTION_TEXT, "FILE", .help = "A client certificate for Vault (VAULT_CLIENT_CERT)."},
    {"vault-key-file", KM_OPTION_TEXT, "FILE", .help = "That certificate's private key (VAULT_CLIENT_KEY)."},
    {"mount", KM_OPTION_TEXT, "PATH", "transit", .help = "Where the Transit engine is mounted."},
    {"dry-run", KM_OPTION_SWITCH, .help = "Say what would move, and take no key out of Vault."},
    {"as", KM_OPTION_TEXT, "NAME", .help = "The name in Keymill of the one key that is named."},
    {"prefix", KM_OPTION_TEXT, "TEXT", .help = "Put this before the name of each key, policy, role and issuer."},
    {"lock", KM_OPTION_SWITCH, .help = "Make the keys not exportable in Keymill."},
    {"access-out", KM_OPTION_TEXT, "FILE", .help = "Also write Vault's policies and roles there, for 'kmsctl apply'."},
    {"issuer", KM_OPTION_REPEATED, "AUTH_MOUNT=NAME", .help = "The issuer in Keymill for the roles of an auth mount."},
    {"client-ca", KM_OPTION_TEXT, "FILE", .help = "The coordinators' --client-ca; roles that trust it come over."},
    {"sole-mount", KM_OPTION_SWITCH,
     .help = "No other mount will move into this namespace, so keep the policies' globs."},
    {0},
};

const km_command km_migrate_commands[] = {
    {.name = "migrate vault",
     .summary = "Copy the keys of a Transit mount, or only those named, or the versions that they have gained, and "
                "check each against Vault; on request, translate its policies and roles.",
     .operands = "[KEY...]",
     .max_operands = 10000,
     .example = "kmsctl migrate vault --vault-addr https://vault.example:8200 --vault-token-file vault.token --dry-run",
     .traits = KM_CLI_RPC,
     .options = vault_options,
     .run = migrate_vault},
    {0},
};
