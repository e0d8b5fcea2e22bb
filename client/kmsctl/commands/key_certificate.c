// kmsctl key csr, set-certificate and certificate.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/data/data_verb.h"
#include "common/crypto/certificate_pem.h"
#include "common/system/file.h"

// Files are parsed here, and only what was understood is sent. So a private key in one never leaves this machine.
static KM_RESULT read_template(km_cli *cli, const char **pem) {
    KM_AUTO(km_buffer) text = {0};
    KM_OPENSSL(X509_REQ) template = NULL;
    KM_TRY(km_file_read_text(km_options_text(cli->options, "template"), KM_MAX_CERTIFICATE_TEXT_BYTES, &text));
    KM_TRY(km_certificate_request_parse(km_buffer_span(&text), &template));
    return km_certificate_request_pem(template, &cli->arena, pem);
}

static KM_RESULT read_chain(km_cli *cli, const char **pem) {
    KM_AUTO(km_buffer) text = {0};
    km_certificate_chain chain;
    KM_TRY(km_file_read_text(km_options_text(cli->options, "in"), KM_MAX_CERTIFICATE_TEXT_BYTES, &text));
    KM_TRY(km_certificate_chain_parse(km_buffer_span(&text), &cli->arena, &chain));
    *pem = chain.pem;
    return KM_SUCCESS;
}

static const km_option csr_options[] = {
    {"subject", KM_OPTION_TEXT, "NAME", .help = "As openssl takes it: /O=Example/CN=app."},
    {"san", KM_OPTION_LIST, "NAME", .help = "An alternative name: DNS:NAME, IP:ADDRESS, URI:URI or email:ADDRESS."},
    {"template", KM_OPTION_TEXT, "FILE", .help = "Copy the subject and extensions of this request instead."},
    KM_KEY_VERSION_OPTION("This version, not the primary one."),
    {0},
};

static KM_RESULT create_csr(km_cli *cli) {
    bool has_names = km_cli_given(cli, "subject") || km_cli_given(cli, "san");
    if (has_names == km_cli_given(cli, "template"))
        return km_cli_misuse(cli, "give --subject, --san or both, or else --template");

    Pb__CreateCsrRequest request = PB__CREATE_CSR_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.key_version = (uint32_t)km_options_number(cli->options, "key-version");
    request.subject = km_cli_text(cli, "subject");
    km_cli_strings(cli, "san", &request.alternative_names, &request.n_alternative_names);
    if (!has_names)
        KM_TRY(read_template(cli, &request.template_pem));

    Pb__CreateCsrResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CREATE_CSR, &request, &response));
    if (!km_cli_json(cli, response))
        km_cli_write(km_span_of(response->pem));
    return KM_SUCCESS;
}

static const km_option set_options[] = {
    {"in", KM_OPTION_TEXT, "FILE", .help = "PEM, with the key's own certificate first. - is standard input."},
    {"remove", KM_OPTION_SWITCH, .help = "Remove the chain of --key-version instead."},
    KM_KEY_VERSION_OPTION("The version. By default it is the one that the first certificate is for."),
    {0},
};

static KM_RESULT set_certificate(km_cli *cli) {
    Pb__SetCertificateChainRequest request = PB__SET_CERTIFICATE_CHAIN_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.key_version = (uint32_t)km_options_number(cli->options, "key-version");
    request.remove = km_options_switch(cli->options, "remove");
    if (request.remove == km_cli_given(cli, "in") || (request.remove && request.key_version == 0))
        return km_cli_misuse(cli, "give --in, or else --remove with --key-version");
    if (!request.remove)
        KM_TRY(read_chain(cli, &request.certificate_chain_pem));

    Pb__SetCertificateChainResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_SET_CERTIFICATE_CHAIN, &request, &response));
    km_cli_done(cli, response, "%s the certificate chain of version %u of '%s'.", request.remove ? "Removed" : "Stored",
                response->key_version, request.key);
    return KM_SUCCESS;
}

static const km_option show_options[] = {KM_KEY_VERSION_OPTION("This version, not the primary one."), {0}};

static KM_RESULT show_certificate(km_cli *cli) {
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    Pb__DescribeKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DESCRIBE_KEY, &request, &response));

    const Pb__Key *key = response->key;
    uint32_t number = (uint32_t)km_options_number(cli->options, "key-version") ?: key->primary_version;
    for (size_t i = 0; i < key->n_versions; i++) {
        const Pb__KeyVersion *version = key->versions[i];
        if (version->number != number)
            continue;
        if (!version->certificate_chain_pem[0])
            return km_fail(
                KM_NOT_FOUND,
                "version %u of the key '%s' has no certificate chain; 'kmsctl key set-certificate' stores one", number,
                key->name);
        if (!km_cli_json(cli, version))
            km_cli_write(km_span_of(version->certificate_chain_pem));
        return KM_SUCCESS;
    }
    return km_fail(KM_NOT_FOUND, "the key '%s' has no version %u", key->name, number);
}

const km_command km_key_certificate_commands[] = {
    {.name = "key csr",
     .summary = "Print a certificate request that the key has signed.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key csr releases --subject /O=Example/CN=app --san DNS:app.example.org > app.csr",
     .traits = KM_CLI_RPC,
     .options = csr_options,
     .run = create_csr},
    {.name = "key set-certificate",
     .summary = "Store a certificate chain with a key's version.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key set-certificate releases --in chain.pem",
     .traits = KM_CLI_RPC,
     .options = set_options,
     .run = set_certificate},
    {.name = "key certificate",
     .summary = "Print the certificate chain of a key's version.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key certificate releases > chain.pem",
     .traits = KM_CLI_RPC,
     .options = show_options,
     .run = show_certificate},
    {0},
};
