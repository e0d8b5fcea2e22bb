// RevokeCertificate and ListRevokedCertificates.
#include "common/net/tls/certificate.h"
#include "coordinator/control/cluster/handlers.h"
#include "coordinator/control/cluster/status_merge.h"
#include "coordinator/control/context/commit.h"
#include "store/presence.h"
#include "store/revoked_certificates.h"
#include "store/token_search.h"

enum { MAX_WORKERS_NAMED = 100 };

static KM_RESULT find_worker_certificate(const Pb__GetClusterStatusResponse *status, const char *worker_id,
                                         const char **out) {
    const char *found = NULL;
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *worker = status->workers[i];
        if (strcmp(worker->id, worker_id) != 0)
            continue;
        if (found && strcmp(found, worker->certificate_fingerprint) != 0)
            return km_fail(KM_INVALID, "workers with different certificates claim that id; name the certificate by "
                                       "the fingerprint that 'kmsctl cluster status' shows");
        found = worker->certificate_fingerprint;
    }
    if (!found)
        return km_fail(KM_INVALID, "no worker has that id; run 'kmsctl cluster status' to see them");
    if (!found[0])
        return km_fail(KM_INVALID, "that worker shows no certificate: it joined through a Unix socket, or only "
                                   "coordinators of release 1.0.0. Stop its process, or name its certificate's file");
    *out = found;
    return KM_SUCCESS;
}

static KM_RESULT find_fingerprint(km_handler_context *context, const Pb__RevokeCertificateRequest *request,
                                  const Pb__GetClusterStatusResponse *status, const char **out) {
    bool names_fingerprint = request->fingerprint[0] != '\0', names_worker = request->worker_id[0] != '\0';
    if (names_fingerprint == names_worker || (request->undo && names_worker))
        return km_fail(KM_INVALID, "name either a fingerprint or a worker, and to undo a revocation its fingerprint");

    const char *text = request->fingerprint;
    if (names_worker)
        KM_TRY(find_worker_certificate(status, request->worker_id, &text));
    char *fingerprint = KM_ARENA_NEW(context->arena, char, KM_FINGERPRINT_SIZE);
    *out = fingerprint;
    return km_fingerprint_parse(text, fingerprint);
}

static bool is_ready(const Pb__WorkerStatus *worker) {
    return strcmp(worker->state, "ready") == 0;
}

// Whether a ready worker of the same backend and group stays. Views may still list workers that were just revoked.
static bool has_replacement(const Pb__GetClusterStatusResponse *status, const Pb__WorkerStatus *leaving,
                            const char *const *revoked, size_t revoked_count) {
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *other = status->workers[i];
        if (is_ready(other) && strcmp(other->backend, leaving->backend) == 0 &&
            strcmp(other->group, leaving->group) == 0 &&
            strcmp(other->certificate_fingerprint, leaving->certificate_fingerprint) != 0 &&
            !km_fingerprints_include(revoked, revoked_count, other->certificate_fingerprint))
            return true;
    }
    return false;
}

// A token that cannot be read must not hold a revocation up.
static bool has_kmip_client(km_handler_context *context, const char *fingerprint) {
    km_token_query query = km_tokens_of_kmip_certificate(fingerprint);
    Pb__Token **tokens = NULL;
    size_t count = 0;
    return km_store_list_tokens(context->store, &query, "", 1, context->arena, &tokens, &count).code != KM_OK ||
           count > 0;
}

// Names the certificate's workers in the response, and refuses what the caller may not have meant.
static KM_RESULT check_effect(km_handler_context *context, const Pb__RevokeCertificateRequest *request,
                              const Pb__GetClusterStatusResponse *status, Pb__RevokeCertificateResponse *response) {
    const char **revoked;
    size_t revoked_count;
    KM_TRY(km_store_list_revoked_fingerprints(context->store, context->arena, &revoked, &revoked_count));
    if (km_fingerprints_include(revoked, revoked_count, response->fingerprint))
        return KM_SUCCESS;

    response->worker_ids = KM_ARENA_NEW(context->arena, const char *, MAX_WORKERS_NAMED);
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *worker = status->workers[i];
        if (strcmp(worker->certificate_fingerprint, response->fingerprint) != 0)
            continue;
        if (response->n_worker_ids < MAX_WORKERS_NAMED)
            response->worker_ids[response->n_worker_ids++] = worker->id;
        if (!request->allow_last_workers && is_ready(worker) &&
            !has_replacement(status, worker, revoked, revoked_count))
            return km_fail(KM_PRECONDITION,
                           "every ready %.16s worker%s%.32s has this certificate, so their keys will not work until a "
                           "worker with a new certificate joins",
                           worker->backend, worker->group[0] ? " of the group " : "", worker->group);
    }
    if (response->n_worker_ids > 0 || request->allow_unused || has_kmip_client(context, response->fingerprint))
        return KM_SUCCESS;
    return km_fail(KM_NOT_FOUND,
                   "no joined worker has that fingerprint, and no KMIP client that is logged in. It is the "
                   "SHA-256 of a certificate's public key and not of the whole certificate");
}

km_status km_handle_revoke_certificate(km_handler_context *context, const Pb__RevokeCertificateRequest *request,
                                       Pb__RevokeCertificateResponse *response) {
    Pb__GetClusterStatusResponse *status = km_context_local_view(context);
    Pb__GetClusterStatusResponse **views = NULL;
    size_t view_count = 0;
    // The views repeat what workers say of themselves, so one that cannot be read must not hold a revocation up.
    if (km_store_list_views(context->store, context->arena, &views, &view_count).code == KM_OK)
        km_status_merge(status, views, view_count, context->arena);
    KM_TRY(find_fingerprint(context, request, status, &response->fingerprint));

    if (!request->undo) {
        response->warnings = KM_ARENA_NEW(context->arena, const char *, 1);
        response->warnings[0] = km_store_revocation_warning(context->store, context->arena);
        response->n_warnings = response->warnings[0] ? 1 : 0;
    }

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    if (request->undo) {
        KM_TRY(km_store_delete_revoked_certificate(context->store, response->fingerprint));
    } else {
        KM_TRY(check_effect(context, request, status, response));
        KM_TRY(km_store_revoke_certificate(context->store, response->fingerprint, request->reason));
    }
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = response->fingerprint,
                                     .detail = request->reason,
                                     .operation = request->undo ? KM_UNREVOKE_OPERATION : NULL,
                                     .namespace = KM_DEFAULT_NAMESPACE});
}

km_status km_handle_list_revoked_certificates(km_handler_context *context,
                                              const Pb__ListRevokedCertificatesRequest *request,
                                              Pb__ListRevokedCertificatesResponse *response) {
    (void)request;
    return km_store_list_revoked_certificates(context->store, context->arena, &response->certificates,
                                              &response->n_certificates);
}
