// kmsctl cluster revoke-certificate-offline. A coordinator checks no token until a worker has joined it, so with every
// worker shut out only the root key can undo a revocation.
#include "client/kmsctl/cli/revocation.h"
#include "client/kmsctl/offline/offline.h"
#include "store/applied_revisions.h"
#include "store/revoked_certificates.h"

static const km_option options[] = {
    KM_REVOCATION_OPTIONS,
    {0},
};

static KM_RESULT revoke_offline(km_cli *cli) {
    Pb__RevokeCertificateRequest request = PB__REVOKE_CERTIFICATE_REQUEST__INIT;
    KM_TRY(km_revocation_read(cli, &request));
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    if (!request.undo)
        KM_TRY(km_cli_confirm(cli, "Every worker with the certificate %s will be shut out, even if none is left.",
                              request.fingerprint));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_offline_reload(&offline));
    KM_TRY(request.undo ? km_store_delete_revoked_certificate(offline.store, request.fingerprint)
                        : km_store_revoke_certificate(offline.store, request.fingerprint, request.reason));
    KM_TRY(km_offline_audit(&offline,
                            request.undo ? KM_UNREVOKE_OPERATION : km_methods[KM_METHOD_REVOKE_CERTIFICATE].grant,
                            request.fingerprint, request.reason));
    KM_TRY(km_transaction_commit(&change));
    km_store_await_coordinators(offline.store);

    const char *warning = request.undo ? NULL : km_store_revocation_warning(offline.store, &cli->arena);
    Pb__RevokeCertificateResponse response = PB__REVOKE_CERTIFICATE_RESPONSE__INIT;
    response.fingerprint = request.fingerprint;
    response.warnings = &warning;
    response.n_warnings = warning ? 1 : 0;
    return km_revocation_report(cli, &response);
}

const km_command km_certificate_offline_commands[] = {
    {.name = "cluster revoke-certificate-offline",
     .summary = "Revoke a certificate, or undo that, with the root key when no coordinator serves.",
     .operands = "[FINGERPRINT]",
     .max_operands = 1,
     .example = "kmsctl cluster revoke-certificate-offline --cert worker.crt --undo --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON | KM_CLI_CONFIRMS,
     .options = options,
     .run = revoke_offline},
    {0},
};
