#include "store/replies.h"

#include "store/connection.h"
#include "store/row_mac.h"

typedef struct {
    uint8_t id[KM_MAC_BYTES], request[KM_MAC_BYTES];
} digests;

static km_status digest_attempt(const km_store *store, const km_attempt *attempt, digests *out) {
    KM_TRY(km_connection_need_keys(store));
    KM_TRY(km_mac_values(store->keys.row_mac, "keymill reply id v1",
                         KM_VALUES(km_bytes_value(attempt->caller), km_bytes_value(attempt->idempotency_id)), out->id));
    return km_mac_values(
        store->keys.row_mac, "keymill request v1",
        KM_VALUES(km_text_value(attempt->namespace), km_text_value(attempt->method), km_bytes_value(attempt->request)),
        out->request);
}

km_status km_store_find_reply(km_store *store, const km_attempt *attempt, const ProtobufCMessageDescriptor *type,
                              km_arena *arena, void *out) {
    digests digest;
    KM_TRY(digest_attempt(store, attempt, &digest));
    const km_value *identity = KM_VALUES(km_bytes_value(KM_SPAN(digest.id)));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT id, request_digest, create_time, record, mac FROM replies WHERE id = $1", identity,
                  &rows));
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "the idempotency id is new");
    KM_TRY(km_row_check(store, "replies", &rows, 0, identity));
    if (!km_span_equal(km_rows_span(&rows, 0, 1), KM_SPAN(digest.request)))
        return km_fail(KM_INVALID, "the idempotency id was used for another request; give each change its own");
    return km_rows_message(&rows, 0, 3, type, arena, out);
}

km_status km_store_put_reply(km_store *store, const km_attempt *attempt, const void *reply) {
    digests digest;
    KM_TRY(digest_attempt(store, attempt, &digest));
    KM_AUTO(km_buffer) record = {0};
    km_pack(reply, &record);
    return km_row_write(
        store, "replies",
        "INSERT INTO replies (id, request_digest, create_time, record, mac) VALUES ($1, $2, $3, $4, $5)",
        KM_VALUES(km_bytes_value(KM_SPAN(digest.id)), km_bytes_value(KM_SPAN(digest.request)),
                  km_number_value(km_store_open_change(store)->now), km_bytes_value(km_buffer_span(&record))));
}

km_status km_store_derive_token_seed(const km_store *store, const km_attempt *attempt, const char *accessor,
                                     uint8_t out[KM_TOKEN_SEED_BYTES]) {
    KM_TRY(km_connection_need_keys(store));
    return km_mac_values(store->keys.row_mac, "keymill token seed v1",
                         KM_VALUES(km_bytes_value(attempt->caller), km_bytes_value(attempt->idempotency_id),
                                   km_bytes_value(attempt->request), km_text_value(accessor)),
                         out);
}
