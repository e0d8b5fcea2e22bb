#include "client/kmsctl/cli/revocation.h"

#include <openssl/x509v3.h>

#include "client/kmsctl/cli/output.h"
#include "common/net/tls/certificate.h"

// A worker's file may hold a chain, which starts with its own certificate.
static KM_RESULT read_fingerprint(const char *path, char out[KM_FINGERPRINT_SIZE]) {
    KM_AUTO_PTR(km_certificates) chain = NULL;
    KM_TRY(km_certificates_read(path, &chain));
    X509 *first = sk_X509_value(chain, 0);
    if (X509_get_extension_flags(first) & EXFLAG_CA)
        return km_fail(KM_INVALID,
                       "%.80s is an authority's certificate, and revoking it would not shut out what it signed; give a "
                       "worker's or a KMIP client's, or remove the authority from its CA file",
                       path);
    return km_certificate_fingerprint(first, out);
}

km_status km_revocation_read(km_cli *cli, Pb__RevokeCertificateRequest *request) {
    const char *typed = km_cli_operand(cli, 0), *path = km_options_text(cli->options, "cert");
    bool by_worker = km_cli_given(cli, "worker");
    if ((typed != NULL) + (path != NULL) + by_worker != 1)
        return km_cli_misuse(cli, "name the certificate in exactly one way, such as by its fingerprint or with --cert");

    request->reason = km_cli_text(cli, "reason");
    request->undo = km_options_switch(cli->options, "undo");
    if (by_worker) {
        request->worker_id = km_options_text(cli->options, "worker");
        return KM_SUCCESS;
    }

    char *fingerprint = KM_ARENA_NEW(&cli->arena, char, KM_FINGERPRINT_SIZE);
    request->fingerprint = fingerprint;
    // A fingerprint that no worker has may be a typing mistake, unless it was read from a file.
    request->allow_unused = path != NULL;
    return path ? read_fingerprint(path, fingerprint) : km_fingerprint_parse(typed, fingerprint);
}

km_status km_revocation_report(km_cli *cli, const Pb__RevokeCertificateResponse *response) {
    if (km_options_switch(cli->options, "undo"))
        km_cli_done(cli, response, "The certificate %s is accepted again.", response->fingerprint);
    else
        km_cli_done(cli, response, "Revoked the certificate %s.%s%s", response->fingerprint,
                    response->n_worker_ids > 0 ? " Workers dropped: " : "",
                    km_cli_join(cli, response->worker_ids, response->n_worker_ids));
    for (size_t i = 0; i < response->n_warnings; i++)
        km_cli_say("warning: %s", response->warnings[i]);
    if (response->n_warnings > 0)
        return km_fail(KM_PRECONDITION, "the revocation is stored, but may not be in force on every coordinator");
    return KM_SUCCESS;
}
