// The handlers of the methods on the running cluster and its audit log.
#pragma once

#include "coordinator/control/context/handler_context.h"

// audit.c
KM_RESULT km_handle_list_audit(km_handler_context *context, const Pb__ListAuditRequest *request,
                               Pb__ListAuditResponse *response);
KM_RESULT km_handle_verify_audit(km_handler_context *context, const Pb__VerifyAuditRequest *request,
                                 Pb__VerifyAuditResponse *response);

// certificates.c
KM_RESULT km_handle_revoke_certificate(km_handler_context *context, const Pb__RevokeCertificateRequest *request,
                                       Pb__RevokeCertificateResponse *response);
KM_RESULT km_handle_list_revoked_certificates(km_handler_context *context,
                                              const Pb__ListRevokedCertificatesRequest *request,
                                              Pb__ListRevokedCertificatesResponse *response);

// cluster.c
KM_RESULT km_handle_get_cluster_status(km_handler_context *context, const Pb__GetClusterStatusRequest *request,
                                       Pb__GetClusterStatusResponse *response);
KM_RESULT km_handle_drain(km_handler_context *context, const Pb__DrainRequest *request, Pb__DrainResponse *response);

// audit_prune.c
KM_RESULT km_handle_prune_audit(km_handler_context *context, const Pb__PruneAuditRequest *request,
                                Pb__PruneAuditResponse *response);
