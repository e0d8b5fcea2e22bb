// kmsctl cluster revoke-certificate and revoked-certificates: shutting a worker or a KMIP client out.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/cli/revocation.h"

static const km_option revoke_options[] = {
    {"worker", KM_OPTION_TEXT, "ID", .help = "The certificate of this worker, as 'cluster status' names it."},
    KM_REVOCATION_OPTIONS,
    {0},
};

// The flag that lets the request past this refusal. NULL if there is none, or it is set already.
static protobuf_c_boolean *flag_against(km_code refusal, Pb__RevokeCertificateRequest *request) {
    if (refusal == KM_NOT_FOUND && !request->undo && !request->allow_unused)
        return &request->allow_unused;
    if (refusal == KM_PRECONDITION && !request->undo && !request->allow_last_workers)
        return &request->allow_last_workers;
    return NULL;
}

static KM_RESULT revoke_certificate(km_cli *cli) {
    Pb__RevokeCertificateRequest request = PB__REVOKE_CERTIFICATE_REQUEST__INIT;
    KM_TRY(km_revocation_read(cli, &request));
    for (;;) {
        Pb__RevokeCertificateResponse *response;
        km_status status = km_cli_call(cli, KM_METHOD_REVOKE_CERTIFICATE, &request, &response);
        if (status.code == KM_OK)
            return km_revocation_report(cli, response);
        protobuf_c_boolean *flag = flag_against(status.code, &request);
        if (!flag)
            return status;
        km_cli_say("warning: %s", status.message);
        KM_TRY(km_cli_confirm(cli, "The certificate is not revoked yet."));
        *flag = true;
    }
}

static KM_RESULT list_revoked(km_cli *cli) {
    Pb__ListRevokedCertificatesRequest request = PB__LIST_REVOKED_CERTIFICATES_REQUEST__INIT;
    Pb__ListRevokedCertificatesResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_REVOKED_CERTIFICATES, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "CERTIFICATE", "REVOKED", "REASON");
    for (size_t i = 0; i < response->n_certificates; i++) {
        const Pb__RevokedCertificate *row = response->certificates[i];
        km_table_row(&table, row->fingerprint, km_cli_time(cli, row->revoke_time),
                     row->damaged ? "(its row fails authentication; revoke it again, or undo it)" : row->reason);
    }
    km_table_print(&table);
    return KM_SUCCESS;
}

const km_command km_certificate_commands[] = {
    {.name = "cluster revoke-certificate",
     .summary = "Drop the workers or KMIP clients that have a certificate, and refuse them from now on.",
     .operands = "[FINGERPRINT]",
     .max_operands = 1,
     .example = "kmsctl cluster revoke-certificate --worker 764b083b5fe45248 --reason 'host was broken into'",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = revoke_options,
     .run = revoke_certificate},
    {.name = "cluster revoked-certificates",
     .summary = "List the certificates that are revoked.",
     .example = "kmsctl cluster revoked-certificates --json",
     .traits = KM_CLI_RPC,
     .run = list_revoked},
    {0},
};
