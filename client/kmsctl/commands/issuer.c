// kmsctl issuer: the providers whose JWTs roles can admit.
#include "client/kmsctl/cli/output.h"
#include "common/base/utf8.h"
#include "common/system/file.h"

static const km_option write_options[] = {
    {"url", KM_OPTION_TEXT, "URL", .help = "The issuer's URL, exactly as its tokens have it in iss.", .required = true},
    {"issuer-ca-file", KM_OPTION_TEXT, "FILE",
     .help = "The certificate authority of the issuer's HTTPS server, in place of the system's."},
    {"keys-file", KM_OPTION_TEXT, "FILE", .help = "Its public keys, as JWKS or PEM. Nothing is then fetched."},
    {0},
};

// Leaves *out as it is if the option is not given.
static KM_RESULT read_pem_or_json(km_cli *cli, const char *option, const char **out) {
    const char *path = km_options_text(cli->options, option);
    if (!path)
        return KM_SUCCESS;
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, KM_MIB(1), &text));
    if (km_span_trim(km_buffer_span(&text)).len == 0)
        return km_fail(KM_INVALID, "--%s: %.160s is empty", option, path);
    if (!km_utf8_valid(km_buffer_span(&text)))
        return km_fail(KM_INVALID, "--%s: %.160s is not UTF-8 text; convert DER to PEM", option, path);
    *out = km_arena_text(&cli->arena, km_buffer_span(&text));
    return KM_SUCCESS;
}

static KM_RESULT write_issuer(km_cli *cli) {
    Pb__Issuer issuer = PB__ISSUER__INIT;
    issuer.name = km_cli_operand(cli, 0);
    issuer.url = km_options_text(cli->options, "url");
    KM_TRY(read_pem_or_json(cli, "issuer-ca-file", &issuer.ca_pem));
    KM_TRY(read_pem_or_json(cli, "keys-file", &issuer.static_keys));

    Pb__PutIssuerRequest request = PB__PUT_ISSUER_REQUEST__INIT;
    request.issuer = &issuer;
    Pb__PutIssuerResponse *response;
    km_status written = km_cli_call(cli, KM_METHOD_PUT_ISSUER, &request, &response);
    if (written.code == KM_PRECONDITION && !*issuer.ca_pem && strstr(written.message, "certificate"))
        km_cli_say(
            "Give the issuer's private certificate authority with --issuer-ca-file; --ca-file is Keymill's own.");
    KM_TRY(written);
    const Pb__IssuerStatus *status = response->status;
    if (*status->fault)
        km_cli_say("Warning: %s. Coordinators will keep trying; 'kmsctl issuer list' shows how it goes.",
                   status->fault);
    km_cli_done(cli, response, "Wrote the issuer '%s', which has %u key%s.", issuer.name, status->key_count,
                status->key_count == 1 ? "" : "s");
    return KM_SUCCESS;
}

static KM_RESULT list_issuers(km_cli *cli) {
    Pb__ListIssuersResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_ISSUERS, NULL, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "NAME", "URL", "KEYS", "FETCHED", "FAULT");
    for (size_t i = 0; i < KM_MIN(response->n_issuers, response->n_statuses); i++) {
        const Pb__Issuer *issuer = response->issuers[i];
        const Pb__IssuerStatus *status = response->statuses[i];
        km_table_row(&table, issuer->name, issuer->url, km_cli_number(cli, status->key_count),
                     *issuer->static_keys ? "static" : km_cli_time(cli, status->fetch_time), status->fault);
    }
    km_table_print(&table);
    return KM_SUCCESS;
}

static KM_RESULT delete_issuer(km_cli *cli) {
    Pb__DeleteIssuerRequest request = PB__DELETE_ISSUER_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    KM_TRY(km_cli_confirm(cli, "Nobody will be able to log in with the issuer %s, in any namespace.", request.name));
    Pb__DeleteIssuerResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DELETE_ISSUER, &request, &response));
    km_cli_done(cli, response,
                "Deleted the issuer '%s'. The tokens of its logins work until they expire or are revoked.",
                request.name);
    return KM_SUCCESS;
}

const km_command km_issuer_commands[] = {
    {.name = "issuer write",
     .summary = "Make or replace an issuer: an OpenID Connect provider, or another source of JWTs.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl issuer write github --url https://token.actions.githubusercontent.com",
     .traits = KM_CLI_RPC,
     .options = write_options,
     .run = write_issuer},
    {.name = "issuer list",
     .summary = "List the issuers, and the state of their keys.",
     .example = "kmsctl issuer list",
     .traits = KM_CLI_RPC,
     .run = list_issuers},
    {.name = "issuer delete",
     .summary = "Delete an issuer.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl issuer delete github --yes",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .run = delete_issuer},
    {0},
};
