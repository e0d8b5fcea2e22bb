// The routes keys/NAME/csr and keys/NAME/set-certificate.
#include "coordinator/fronts/transit/routes.h"

static KM_RESULT reply(km_exchange *exchange, const char *type, const char *field, const char *pem) {
    km_buffer *out = km_exchange_begin_section(exchange, "data");
    km_json_put_text(out, "name", exchange->parts[0]);
    km_json_put_text(out, "type", type);
    km_json_put_text(out, field, pem);
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT show_csr(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__CreateCsrResponse *made = response;
    return reply(exchange, made->type, "csr", made->pem);
}

static KM_RESULT create_csr(km_exchange *exchange) {
    Pb__CreateCsrRequest request = PB__CREATE_CSR_REQUEST__INIT;
    request.key = exchange->parts[0];
    request.key_version = km_fields_number(&exchange->fields, "version");
    request.template_pem = km_fields_string(&exchange->fields, "csr");
    KM_TRY(exchange->fields.status);
    return km_exchange_call(exchange, KM_METHOD_CREATE_CSR, &request, show_csr);
}

static KM_RESULT show_chain(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__SetCertificateChainResponse *stored = response;
    // Only here does Vault spell the field with a hyphen.
    return reply(exchange, stored->type, "certificate-chain", stored->certificate_chain_pem);
}

static KM_RESULT set_certificate(km_exchange *exchange) {
    Pb__SetCertificateChainRequest request = PB__SET_CERTIFICATE_CHAIN_REQUEST__INIT;
    request.key = exchange->parts[0];
    request.key_version = km_fields_number(&exchange->fields, "version");
    km_fields_require(&exchange->fields, "certificate_chain");
    request.certificate_chain_pem = km_fields_string(&exchange->fields, "certificate_chain");
    KM_TRY(exchange->fields.status);
    return km_exchange_call(exchange, KM_METHOD_SET_CERTIFICATE_CHAIN, &request, show_chain);
}

const km_route km_certificate_routes[] = {
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/csr", .start = create_csr},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/set-certificate", .start = set_certificate},
    {0},
};
