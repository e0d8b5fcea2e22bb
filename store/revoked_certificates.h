// The certificates of workers and KMIP clients that coordinators refuse. Results live in the caller's arena, in the
// order of the fingerprints.
#pragma once

#include "store/transaction.h"

enum { KM_MAX_REVOKED_CERTIFICATES = 10000, KM_MAX_REVOCATION_REASON_BYTES = 256 };
// What the audit log calls the end of a revocation.
#define KM_UNREVOKE_OPERATION "certificate.unrevoke"

// These three need an open change. The first two replace a row that is there, and the last gives KM_NOT_FOUND without
// one. The first also revokes the tokens of the KMIP clients that have the certificate.
KM_RESULT km_store_revoke_certificate(km_store *store, const char *fingerprint, const char *reason);
KM_RESULT km_store_put_revoked_certificate(km_store *store, const Pb__RevokedCertificate *certificate);
KM_RESULT km_store_delete_revoked_certificate(km_store *store, const char *fingerprint);
// KM_DENIED if it has a row, even a damaged one.
KM_RESULT km_store_check_not_revoked(km_store *store, const char *fingerprint);
// A row that fails authentication is given with only its fingerprint and `damaged`.
KM_RESULT km_store_list_revoked_certificates(km_store *store, km_arena *arena, Pb__RevokedCertificate ***out,
                                             size_t *count);
// Needs no keys and checks no MAC. A coordinator must refuse a certificate before its first worker has brought it the
// row-MAC key, and damage to a row must not let a worker back in. A forged row can only keep workers out.
KM_RESULT km_store_list_revoked_fingerprints(km_store *store, km_arena *arena, const char ***out, size_t *count);
// Whether such a list has the fingerprint. A worker without a certificate has "", which no list has.
bool km_fingerprints_include(const char *const *fingerprints, size_t count, const char *fingerprint);
// A warning if a running coordinator may be unable to refuse a certificate, and otherwise NULL.
const char *km_store_revocation_warning(km_store *store, km_arena *arena);
