// kmsctl migrate: moving keys in from another service.
#include <stdlib.h>

#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/migrate/move_key.h"
#include "common/base/name.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/openssl.h"
#include "common/system/file.h"

static const char *const general_warnings[] = {
    "Not carried over: Vault's policies and tokens, the mount's settings, certificate chains, and how many encryptions "
    "Vault has made with each version.",
    "The copies are not kept in step. Rotate on one side only, and run this again after Vault has rotated a key.",
};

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

static void print_json(const km_migration *m, const km_move_report *reports, size_t count) {
    KM_AUTO(km_buffer) out = {0};
    km_json_begin_object(&out, NULL);
    km_json_put_bool(&out, "dry_run", m->dry_run);
    put_warnings(&out, general_warnings, KM_COUNT(general_warnings));
    km_json_begin_array(&out, "keys");
    for (const km_move_report *report = reports; report < reports + count; report++) {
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

static void print_table(km_cli *cli, const km_move_report *reports, size_t count) {
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "KEY", "TYPE", "VERSIONS", "CHECKED", "RESULT", "DETAIL");
    for (const km_move_report *report = reports; report < reports + count; report++)
        km_table_row(&table, report->name, report->type, km_cli_number(cli, report->versions),
                     km_cli_number(cli, report->checked_versions), report->result, report->detail);
    km_table_print(&table);
    for (const km_move_report *report = reports; report < reports + count; report++)
        for (size_t i = 0; i < report->warning_count; i++)
            km_cli_say("Warning for '%s': %s.", report->name, report->warnings[i]);
    for (size_t i = 0; i < KM_COUNT(general_warnings); i++)
        km_cli_say("%s", general_warnings[i]);
}

static KM_RESULT move_keys(const km_migration *m, const char *const *names) {
    size_t count = 0, tried = 0, failed = 0;
    while (names[count])
        count++;
    km_move_report *reports = KM_ARENA_NEW(&m->cli->arena, km_move_report, count);
    km_status status = KM_SUCCESS;
    const char *other_name = km_options_text(m->cli->options, "as");
    for (; tried < count && status.code != KM_UNAVAILABLE; tried++) {
        status = km_move_key(m, names[tried], other_name ?: names[tried], &reports[tried]);
        if (status.code != KM_OK)
            failed++;
    }

    if (km_cli_wants_json(m->cli))
        print_json(m, reports, tried);
    else
        print_table(m->cli, reports, tried);
    if (tried < count)
        return km_fail(KM_UNAVAILABLE, "stopped with %zu keys untried; run it again to go on", count - tried);
    if (failed > 0)
        return km_fail(KM_PRECONDITION, "%zu of %zu keys %s", failed, count, m->dry_run ? "cannot move" : "failed");
    return KM_SUCCESS;
}

static KM_RESULT check_other_name(km_cli *cli) {
    const char *name = km_options_text(cli->options, "as");
    if (!name)
        return KM_SUCCESS;
    if (!km_cli_operand(cli, 0) || km_cli_operand(cli, 1))
        return km_cli_misuse(cli, "--as names the copy of one key, so give exactly one KEY");
    return km_name_check(km_span_of(name), "key");
}

static KM_RESULT migrate_vault(km_cli *cli) {
    KM_AUTO_PTR(km_vault) vault = NULL;
    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    const Pb__GetImportKeyRequest request = PB__GET_IMPORT_KEY_REQUEST__INIT;
    Pb__GetImportKeyResponse *response = NULL;
    const char *const *names = NULL;

    KM_TRY(check_other_name(cli));
    KM_TRY(open_vault(cli, &vault));
    KM_TRY(km_backoff_call(cli, KM_METHOD_GET_IMPORT_KEY, &request, &response));
    KM_TRY(km_import_key_from_pem(km_span_of(response->pem), &import_key));
    const km_migration m = {.cli = cli,
                            .vault = vault,
                            .import_key = import_key,
                            .dry_run = km_options_switch(cli->options, "dry-run"),
                            .lock = km_options_switch(cli->options, "lock")};
    KM_TRY(list_names(&m, &names));
    return move_keys(&m, names);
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
    {"lock", KM_OPTION_SWITCH, .help = "Make the keys not exportable in Keymill."},
    {0},
};

const km_command km_migrate_commands[] = {
    {.name = "migrate vault",
     .summary = "Copy the keys of a Transit mount, or only those named, or the versions that they have gained, and "
                "check each against Vault.",
     .operands = "[KEY...]",
     .max_operands = 10000,
     .example = "kmsctl migrate vault --vault-addr https://vault.example:8200 --vault-token-file vault.token --dry-run",
     .traits = KM_CLI_RPC,
     .options = vault_options,
     .run = migrate_vault},
    {0},
};
