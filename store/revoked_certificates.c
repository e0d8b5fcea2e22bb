#include "store/revoked_certificates.h"

#include <stdlib.h>

#include "common/base/utf8.h"
#include "store/presence.h"
#include "store/row_mac.h"
#include "store/token_search.h"

km_status km_store_put_revoked_certificate(km_store *store, const Pb__RevokedCertificate *certificate) {
    km_value fingerprint = km_text_value(certificate->fingerprint);
    int64_t others = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM revoked_certificates WHERE fingerprint <> $1",
                         KM_VALUES(fingerprint), &others));
    if (others >= KM_MAX_REVOKED_CERTIFICATES)
        return km_fail(KM_OUT_OF_RANGE,
                       "%d certificates are revoked, which is the limit; replace the workers' certificate authority, "
                       "and then undo the revocations of what the old one signed",
                       KM_MAX_REVOKED_CERTIFICATES);
    // A coordinator of release 1.0.0 would let the worker in.
    KM_TRY(km_store_require_schema(store));
    KM_TRY(km_store_note_change(store, KM_CHANGED_CLUSTER, "", ""));
    KM_AUTO(km_buffer) record = {0};
    km_pack(certificate, &record);
    return km_row_write(store, "revoked_certificates",
                        "INSERT INTO revoked_certificates (fingerprint, record, mac) VALUES ($1, $2, $3) "
                        "ON CONFLICT (fingerprint) DO UPDATE SET (record, mac) = ($2, $3)",
                        KM_VALUES(fingerprint, km_bytes_value(km_buffer_span(&record))));
}

km_status km_store_revoke_certificate(km_store *store, const char *fingerprint, const char *reason) {
    if (strlen(reason) > KM_MAX_REVOCATION_REASON_BYTES || !km_utf8_valid(km_span_of(reason)))
        return km_fail(KM_INVALID, "the reason must be UTF-8 text of at most %d bytes", KM_MAX_REVOCATION_REASON_BYTES);
    Pb__RevokedCertificate certificate = PB__REVOKED_CERTIFICATE__INIT;
    certificate.fingerprint = fingerprint;
    certificate.revoke_time = km_store_open_change(store)->now;
    certificate.reason = reason;
    KM_TRY(km_store_put_revoked_certificate(store, &certificate));

    KM_AUTO(km_arena) arena = {0};
    km_token_query query = km_tokens_of_kmip_certificate(fingerprint);
    Pb__RevokeTokensResponse revoked = PB__REVOKE_TOKENS_RESPONSE__INIT;
    const char *first = NULL;
    return km_store_revoke_tokens(store, &query, NULL, &arena, &revoked, &first);
}

km_status km_store_check_not_revoked(km_store *store, const char *fingerprint) {
    int64_t count = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM revoked_certificates WHERE fingerprint = $1",
                         KM_VALUES(km_text_value(fingerprint)), &count));
    return count == 0 ? KM_SUCCESS
                      : km_fail(KM_DENIED, "permission denied: the certificate %s is revoked", fingerprint);
}

km_status km_store_delete_revoked_certificate(km_store *store, const char *fingerprint) {
    KM_AUTO(km_rows) deleted = {0};
    KM_TRY(km_sql(store, "DELETE FROM revoked_certificates WHERE fingerprint = $1",
                  KM_VALUES(km_text_value(fingerprint)), &deleted));
    if (deleted.count == 0)
        return km_fail(KM_NOT_FOUND,
                       "that certificate is not revoked; run 'kmsctl cluster revoked-certificates' to see which are");
    return km_store_note_change(store, KM_CHANGED_CLUSTER, "", "");
}

km_status km_store_list_revoked_certificates(km_store *store, km_arena *arena, Pb__RevokedCertificate ***out,
                                             size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT fingerprint, record, mac FROM revoked_certificates ORDER BY fingerprint LIMIT $1",
                  KM_VALUES(km_number_value(KM_MAX_REVOKED_CERTIFICATES)), &rows));
    Pb__RevokedCertificate **certificates = KM_ARENA_NEW(arena, Pb__RevokedCertificate *, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        km_status status = km_row_check(store, "revoked_certificates", &rows, row, NULL);
        if (status.code == KM_DATA_LOSS) {
            certificates[row] = km_pb_new(arena, &pb__revoked_certificate__descriptor);
            certificates[row]->fingerprint = km_rows_text(&rows, row, 0, arena);
            certificates[row]->damaged = true;
            continue;
        }
        KM_TRY(status);
        KM_TRY(km_rows_message(&rows, row, 1, &pb__revoked_certificate__descriptor, arena, &certificates[row]));
    }
    *out = certificates;
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_list_revoked_fingerprints(km_store *store, km_arena *arena, const char ***out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT fingerprint FROM revoked_certificates ORDER BY fingerprint LIMIT $1",
                  KM_VALUES(km_number_value(KM_MAX_REVOKED_CERTIFICATES)), &rows));
    *out = km_rows_texts(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

static int compare_with_entry(const void *fingerprint, const void *entry) {
    return strcmp(fingerprint, *(const char *const *)entry);
}

bool km_fingerprints_include(const char *const *fingerprints, size_t count, const char *fingerprint) {
    return fingerprint[0] && count > 0 &&
           bsearch(fingerprint, fingerprints, count, sizeof *fingerprints, compare_with_entry);
}

const char *km_store_revocation_warning(km_store *store, km_arena *arena) {
    Pb__GetClusterStatusResponse **views = NULL;
    size_t count = 0;
    km_status listed = km_store_list_outdated_views(store, arena, &views, &count);
    if (listed.code != KM_OK)
        return km_arena_printf(arena, "cannot tell whether a coordinator of release 1.0.0 is running: %s",
                               listed.message);
    for (size_t i = 0; i < count; i++) {
        const Pb__CoordinatorStatus *coordinator = views[i]->n_coordinators > 0 ? views[i]->coordinators[0] : NULL;
        if (coordinator)
            return km_arena_printf(arena,
                                   "the coordinator %.32s on %.64s is of release 1.0.0 and still accepts the "
                                   "certificate; upgrade or stop every such coordinator now",
                                   coordinator->id, coordinator->node);
    }
    return NULL;
}
