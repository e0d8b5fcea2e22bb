// CreateCsr and SetCertificateChain.
#include "common/crypto/envelope.h"
#include "common/objects/object_use.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/worker_task.h"
#include "coordinator/control/keys/csr.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_publication.h"
#include "coordinator/control/keys/key_settings.h"
#include "store/certificate_chains.h"
#include "store/presence.h"

static KM_RESULT sign_csr(km_handler_context *context, const km_stored_key *stored, size_t place, km_csr *csr,
                          const char **pem) {
    const Pb__Key *key = stored->key;
    csr->to_sign.key = key->name;
    km_worker_task task = {.operation = KM_METHOD_SIGN,
                           .backend = key->backend,
                           .group = key->group,
                           .key_type = key->type,
                           .version = stored->versions[place],
                           .request = &csr->to_sign,
                           .response_type = &pb__sign_response__descriptor};
    Pb__SignResponse *made = NULL;
    KM_TRY(km_worker_task_run(context, &task, &made));

    uint32_t version = 0;
    km_span signature;
    KM_TRY(km_envelope_open(km_pb_span(made->signature), "signature", &version, &signature));
    return km_csr_finish(csr, signature, context->arena, pem);
}

km_status km_handle_create_csr(km_handler_context *context, const Pb__CreateCsrRequest *request,
                               Pb__CreateCsrResponse *response) {
    km_stored_key stored;
    KM_TRY(km_store_read_key(context->store, context->namespace, request->key, context->arena, &stored));
    const Pb__Key *key = stored.key;
    const km_key_type *type = NULL;
    size_t place = 0;
    KM_TRY(km_key_check_public_signer(key, "have a certificate", &type));
    KM_TRY(km_key_find_usable_version(key, request->key_version, &place));
    const Pb__KeyVersion *version = key->versions[place];
    if (version->public_only)
        return km_fail(KM_PRECONDITION, "version %u of the key '%s' is only a public key, so it cannot sign a request",
                       version->number, key->name);
    if (version->number < key->min_encryption_version)
        return km_fail(KM_PRECONDITION,
                       "version %u of the key '%s' no longer signs: its minimum encryption version is %u",
                       version->number, key->name, key->min_encryption_version);

    km_object_use use = km_object_use_of(key);
    KM_TRY(km_object_use_check(&use, KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_SIGN, context->start_time, key->name,
                               &context->object_fault));

    KM_AUTO(km_csr) csr = {0};
    const char *pem = NULL;
    KM_TRY(km_csr_draft(request, type, version->public_key_pem, context->arena, &csr));
    KM_TRY(sign_csr(context, &stored, place, &csr, &pem));

    // The signature has not passed the usage log, so it leaves only once the audit log has it.
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    const char *detail = km_arena_printf(context->arena, "version=%u", version->number);
    KM_TRY(km_commit(context, &change, NULL, (km_audit_note){.subject = key->name, .detail = detail}));

    response->pem = pem;
    response->key_version = version->number;
    response->type = key->type;
    return KM_SUCCESS;
}

// The newest version with that public key, or with a number other than 0 only that version.
static KM_RESULT find_certified_version(const Pb__Key *key, uint32_t number, const char *public_key_pem,
                                        uint32_t *out) {
    for (size_t i = key->n_versions; i > 0; i--) {
        const Pb__KeyVersion *version = key->versions[i - 1];
        if ((number == 0 || version->number == number) && strcmp(version->public_key_pem, public_key_pem) == 0) {
            *out = version->number;
            return KM_SUCCESS;
        }
    }
    if (number == 0)
        return km_fail(KM_INVALID,
                       "the first certificate is for no version of the key '%.64s'; put the key's own certificate "
                       "before those of its issuers",
                       key->name);
    return km_fail(KM_INVALID, "the first certificate is not for version %u of the key '%s'", number, key->name);
}

static KM_RESULT put_chain(km_handler_context *context, const Pb__SetCertificateChainRequest *request,
                           km_transaction *change, Pb__SetCertificateChainResponse *response) {
    km_certificate_chain chain;
    KM_TRY(km_certificate_chain_parse(km_span_of(request->certificate_chain_pem), context->arena, &chain));
    // The versions are read before the change, so that a long history does not hold up the cluster's other changes.
    km_stored_key before, now;
    const km_key_type *type = NULL;
    uint32_t number = 0;
    KM_TRY(km_store_read_key(context->store, context->namespace, request->key, context->arena, &before));
    KM_TRY(km_key_check_public_signer(before.key, "have a certificate", &type));
    KM_TRY(find_certified_version(before.key, request->key_version, chain.public_key_pem, &number));

    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, change));
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, &now));
    if (strcmp(now.key->id, before.key->id) != 0 || number < now.key->min_available_version)
        return km_fail(KM_ABORTED, "the key '%s' was changed by another call meanwhile; try again", request->key);
    KM_TRY(km_store_require_upgrade(context->store, "a certificate chain"));
    KM_TRY(km_store_check_room_for_chain(context->store, now.key, number, chain.pem));

    response->key_version = number;
    response->type = type->name;
    response->certificate_chain_pem = chain.pem;
    return km_store_put_certificate_chain(context->store, now.key->id, number, chain.pem);
}

static KM_RESULT remove_chain(km_handler_context *context, const Pb__SetCertificateChainRequest *request,
                              km_transaction *change, Pb__SetCertificateChainResponse *response) {
    if (request->key_version == 0 || request->certificate_chain_pem[0])
        return km_fail(KM_INVALID, "to remove a certificate chain, name its version and give no certificates");
    km_stored_key stored;
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, change));
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, &stored));
    if (strcmp(stored.key->type, KM_CERTIFICATE_KEY_TYPE) == 0)
        return km_fail(KM_PRECONDITION, "the object '%s' is itself a certificate; delete it instead", request->key);
    response->key_version = request->key_version;
    response->type = stored.key->type;
    return km_store_remove_certificate_chain(context->store, stored.key, request->key_version);
}

km_status km_handle_set_certificate_chain(km_handler_context *context, const Pb__SetCertificateChainRequest *request,
                                          Pb__SetCertificateChainResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(request->remove ? remove_chain(context, request, &change, response)
                           : put_chain(context, request, &change, response));
    const char *detail =
        km_arena_printf(context->arena, "version=%u%s", response->key_version, request->remove ? " removed=yes" : "");
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}
